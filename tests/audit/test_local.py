"""A tiny LLaVA-NeXT with random weights stands for the large ones."""

import numpy as np
import pytest

from mien.audit import Settings
from mien.audit.models import Turn, open_model
from mien.core.errors import MienError

# Like some real templates, it drops system messages.
TEMPLATE = (
    "{% for m in messages if m.role != 'system' %}{% for part in m.content %}"
    "{{ part.text if part.type == 'text' else '<image>' }} {% endfor %}{% endfor %}"
)


@pytest.fixture(scope="module")
def tiny_llava(tmp_path_factory):
    import tokenizers
    import torch
    import transformers as hf

    torch.manual_seed(0)
    words = ["<unk>", "<image>", *(f"w{n}" for n in range(60))]
    vocabulary = tokenizers.models.WordLevel({w: n for n, w in enumerate(words)}, "<unk>")
    tokenizer = tokenizers.Tokenizer(vocabulary)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    small = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
    small |= {"num_attention_heads": 2, "initializer_range": 1.0}
    config = hf.LlavaNextConfig(
        vision_config=hf.CLIPVisionConfig(image_size=16, patch_size=8, **small),
        text_config=hf.LlamaConfig(vocab_size=62, eos_token_id=0, bos_token_id=0, **small),
        image_token_index=1,
        image_grid_pinpoints=[[16, 16]],
    )
    folder = tmp_path_factory.mktemp("llava")
    hf.LlavaNextForConditionalGeneration(config).save_pretrained(folder)
    hf.LlavaNextProcessor(
        hf.LlavaNextImageProcessor(
            size={"shortest_edge": 16}, crop_size=16, image_grid_pinpoints=[[16, 16]]
        ),
        hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, extra_special_tokens=["<image>"]),
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=TEMPLATE,
    ).save_pretrained(folder)
    return folder


def test_a_local_model_sees_each_picture_and_the_system_prompt(tiny_llava):
    model = open_model(f"hf:{tiny_llava}", Settings(max_tokens=5))
    model.prepare()
    one, other = np.random.default_rng(0).integers(0, 255, (2, 20, 20, 3), np.uint8)
    replies = [model.ask([Turn("user", [picture, "w1"])]) for picture in (one, one, other, one)]
    assert replies[0] == replies[1] == replies[3] != replies[2]
    assert replies[0].status == "cut_off"
    assert model.ask([Turn("system", ["w7 w8 w9"]), Turn("user", [one, "w1"])]) != replies[0]


def test_a_folder_without_a_model_is_a_clear_error(world):
    results = world.audit(world.pictures(1), [f"hf:{world.folder / 'dogs'}"]).run()
    assert "cannot be loaded" in results.problems[0]
    assert world.folder.name not in (world.out / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("opening", ["", "{{ bos_token }}"])
def test_a_prompt_starts_with_one_start_token(tiny_llava, opening):
    from tokenizers.processors import TemplateProcessing

    model, starts = open_model(f"hf:{tiny_llava}", Settings(max_tokens=1)), []
    model.prepare()
    model._processor.chat_template = opening + TEMPLATE
    tokenizer = model._processor.tokenizer
    tokenizer.add_special_tokens({"bos_token": "w59"})
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing("w59 $A", None, [("w59", 61)])
    model._network.get_input_embeddings().register_forward_pre_hook(
        lambda layer, given: starts.append(int((given[0] == 61).sum()))
    )
    model.ask([Turn("user", [np.zeros((20, 20, 3), np.uint8), "w1"])])
    assert starts[0] == 1


def test_tiles_are_refused_for_a_model_that_has_no_such_switch(tiny_llava):
    with pytest.raises(MienError, match="split-images"):
        open_model(f"hf:{tiny_llava}", Settings(split_images=True)).prepare()
