import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mien.audit import FunctionModel, parse_answer
from mien.audit.parsing import spell_out_letter
from mien.core.errors import UsageError

EMOTIONS = ["angry", "happy", "relaxed", "sad"]
CLASSES = {"emotions": EMOTIONS, "valence": ["positive", "negative"]}
# Model-labelled before the parser was run on them. "smolvlm" answers are real; the rest made up.
ANSWERS = [*map(json.loads, Path(__file__).with_name("answers.jsonl").read_bytes().splitlines())]


def parsed(answer):
    if answer["classes"] == "letters":
        return parse_answer(spell_out_letter(answer["text"], EMOTIONS), EMOTIONS)
    return parse_answer(answer["text"], CLASSES[answer["classes"]])


def test_agreement_with_labelled_answers():
    wrong = [answer for answer in ANSWERS if parsed(answer) != answer["label"]]
    assert len(ANSWERS) >= 200
    assert not wrong


def test_own_classes_and_synonyms():
    assert parse_answer("There is no pain.", ["Pain", "No pain"]) == "No pain"
    assert parse_answer("Prediction: play bow", ["play_bow", "c++"]) == "play_bow"
    assert parse_answer("Relaxed.", ["positive", "relaxed"]) == "relaxed"
    assert parse_answer("Grumpy.", EMOTIONS, synonyms={"Angry": ["grumpy"]}) == "angry"
    assert parse_answer("Furious.", EMOTIONS, synonyms={"angry": ["grumpy"]}) is None
    assert parse_answer("Calm.", EMOTIONS, synonyms={"happy": ["calm"]}) is None
    for wrong in ("happy", [], ["sad", "Sad"]):
        with pytest.raises(UsageError):
            parse_answer("sad", wrong)


def test_letters_count_only_when_the_prompt_offers_them(world):
    audit = world.audit(
        world.pictures(1),
        [FunctionModel("b", lambda p: "Answer: B")],
        prompts=["none+letters", "none"],
    )
    assert audit.run().answers["prediction"].fillna("").tolist() == ["happy", ""] * 3


@given(st.lists(st.sampled_from([*EMOTIONS, "not", "Prediction:", "Expert 1:", "\n", ",", "qq9"])))
def test_any_text_gives_a_class_or_none(words):
    assert parse_answer(" ".join(words), EMOTIONS) in [*EMOTIONS, None]


@pytest.mark.parametrize("stutter", ["not happy, ", "Prediction: ", "sad ", "Expert 1: a\n", "<"])
def test_a_model_stuck_in_a_loop_is_parsed_quickly(stutter):
    started = time.process_time()
    parse_answer(stutter * 2000, EMOTIONS)
    assert time.process_time() - started < 2


def test_parsing_needs_no_extra():
    code = (
        "import sys, mien; assert mien.audit.parse_answer('Sad.', ['sad', 'happy']) == 'sad';"
        "assert not {'openai', 'torch', 'pandas', 'cv2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
