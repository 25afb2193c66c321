import subprocess
import sys
import threading
import time

import pytest

from mien.audit import Settings
from mien.audit.models import PROVIDERS, open_model
from mien.cli import main
from mien.core.errors import UsageError

ONE_BY_ONE = Settings(concurrency=1, retries=0)
KEY = "made-up-key-0123456789"


def command(world, data, model, *more):
    fixed = ["--only", "original", "--baselines", "none", "--out", str(world.out)]
    return ["audit", str(data), "--model", model, *fixed, *more]


def test_429s_500s_and_time_outs_are_retried_and_retry_after_is_honoured(world, server):
    times, released = [], threading.Event()

    def respond(number):
        times.append(time.monotonic())
        if number == 1:
            return 429, {"Retry-After": "1"}, {"error": {"message": "slow down"}}
        if number == 3:
            return 500, {"Retry-After": "0.01"}, {}
        if number == 5:
            released.wait(30)
        return server.says("happy")

    server.respond = respond
    settings = Settings(concurrency=1, retries=2, timeout=1)
    results = world.audit(world.pictures(1), [server.model], settings).run()
    released.set()
    assert results.answers["prediction"].tolist() == ["happy"] * 3
    assert len(times) >= 6
    assert times[1] - times[0] >= 1  # the client's own first pause is at most 0.5 s


def test_failures_and_unusable_replies_are_errors_and_never_refusals(world, server):
    replies = [
        (server.says("Prediction: happy"), ""),
        (server.says("I can't tell."), ""),
        (server.says(None, refusal="Not happy to do that, sad to say."), ""),
        (server.says("Prediction: sad. Reas", "length"), "cut_off"),
        (server.says(" "), "empty"),
        (server.says(None), "empty"),
        ((200, {}, {"choices": []}), "empty"),
        (server.says("", "content_filter"), "filtered"),
        ((400, {}, {"error": {"code": "content_filter", "message": "no"}}), "filtered"),
        ((500, {}, {}), "failed"),
        ((200, {}, "<html>a proxy's page"), "failed"),
        ((200, {}, {"error": "overloaded"}), "failed"),
    ]
    server.respond = lambda number: replies[number - 1][0]
    data = world.pictures(4)
    results = world.audit(data, [server.model], ONE_BY_ONE).run()
    assert results.answers["error"].tolist() == [error for _, error in replies]
    assert results.answers["prediction"].notna().sum() == 1
    assert results.scores.loc[0, ["errors", "answered"]].tolist() == [9, 1 / 3]
    assert results.verdicts["verdict"].tolist() == ["none"]

    def requests(settings=ONE_BY_ONE, **options):
        return world.audit(data, [server.model], settings, **options).requests()["requests"].item()

    assert requests() == 3
    assert requests(Settings(max_tokens=4096)) == 4
    assert requests(retry_failed=True) == 9
    assert requests(Settings(temperature=0.5)) == requests(prompts=["expert"]) == 12


def test_killed_half_way_and_rerun_it_repeats_no_finished_request(world, server):
    half_way, released = threading.Event(), threading.Event()

    def respond(number):
        if number in (7, 8):  # both workers now hang, so the first six have been stored
            if number == 8:
                half_way.set()
            released.wait(120)
        return server.says("sad")

    server.respond = respond
    arguments = command(world, world.pictures(4), server.model, "--concurrency", "2")
    with subprocess.Popen([sys.executable, "-m", "mien", *arguments]) as process:
        reached = half_way.wait(120)
        process.kill()
    released.set()
    assert reached
    assert main(arguments) == 0
    bodies = [str(body) for _, body in server.seen]
    assert len(bodies) == 14
    assert len(set(bodies)) == 12
    assert not set(bodies[:6]) & set(bodies[8:])
    assert main(arguments) == 0
    assert len(server.seen) == 14


def test_concurrency_is_used_and_bounded(world, server):
    three, active, most = threading.Barrier(3, timeout=30), [], []

    def respond(number):
        active.append(number)
        three.wait()
        most.append(len(active))
        time.sleep(0.02)
        active.remove(number)
        return server.says("sad")

    server.respond = respond
    world.audit(world.pictures(3), [server.model], Settings(concurrency=3, retries=0)).run()
    assert max(most) == 3


def test_dry_run_and_rescore_send_nothing(world, server, capsys):
    server.respond = lambda number: server.says("Grumpy.")
    arguments = command(
        world, world.pictures(2), server.model, "--prompt", "dog", "--prompt", "none"
    )
    assert main([*arguments, "--dry-run"]) == 0
    assert capsys.readouterr().out.split()[-3:] == ["12", "12", "12"]
    assert main([*arguments, "--rescore"]) == 1
    assert not server.seen
    assert main(arguments) == 0
    assert ",angry,,Grumpy." not in (world.out / "answers.csv").read_text()
    (words := world.folder / "words.toml").write_text('Angry = ["grumpy"]')
    assert main([*arguments, "--rescore", "--synonyms", str(words)]) == 0
    assert (world.out / "answers.csv").read_text().count(",angry,,Grumpy.") == 12
    assert len(server.seen) == 12


@pytest.mark.parametrize("status", [401, 500])
def test_an_unusable_endpoint_stops_early_and_its_key_is_written_nowhere(
    world, server, monkeypatch, capsys, status
):
    monkeypatch.setenv("TOY_KEY", KEY)
    server.respond = lambda number: (status, {}, {"error": {"message": f"bad key {KEY}"}})
    options = ["--concurrency", "1", "--retries", "0"]
    assert main(command(world, world.pictures(5), f"{server.model}#TOY_KEY", *options)) == 1
    assert server.seen[0][0]["Authorization"] == f"Bearer {KEY}"
    assert len(server.seen) == (1 if status == 401 else 10)
    printed = "".join(capsys.readouterr())
    written = b"".join(path.read_bytes() for path in world.out.rglob("*") if path.is_file())
    assert "bad key [key]" in printed
    assert KEY not in printed + written.decode()


def test_openai_account_details_do_not_go_to_other_servers(world, server, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway: {KEY}\nauthorization: {KEY}")
    world.audit(world.pictures(1), [server.model]).run()
    assert len(server.seen) == 3
    assert KEY not in str(server.seen[0][0])


def test_a_missing_key_is_named_before_any_request(world, server, monkeypatch):
    monkeypatch.delenv("TOY_KEY", raising=False)
    results = world.audit(world.pictures(1), [f"{server.model}#TOY_KEY"]).run()
    assert "environment variable TOY_KEY" in results.problems[0]
    assert not server.seen


@pytest.mark.parametrize(
    "spec",
    [
        f"toy@http://me:{KEY}@127.0.0.1/v1",
        f"toy@http://127.0.0.1/v1?key={KEY}",
        f"toy@http://127.0.0.1/v1#{KEY}",
        "toy@http://127.0.0.1:port/v1",
        "gpt-4o",
    ],
)
def test_badly_named_models_are_refused_without_an_echo(spec):
    with pytest.raises(UsageError) as raised:
        open_model(spec)
    assert KEY not in str(raised.value)


def test_a_request_holds_system_prompt_reference_examples_and_picture(world, server):
    from PIL import Image

    pages = [Image.new("RGB", (30, 40), "red")] * 2
    pages[0].save(world.folder / "study.pdf", save_all=True, append_images=pages[1:])
    (prompt := world.folder / "mine.toml").write_text(
        'system = "Be brief."\ntask = "Of {count}: {classes}? {x}"\nformat = ""\n'
        'reference = "study.pdf"\nexamples = 1'
    )
    audit = world.audit(world.pictures(2), [server.model], prompts=[str(prompt)])
    assert audit.requests().loc[0, ["requests", "pictures"]].tolist() == [3, 18]
    audit.run()
    messages = server.seen[0][1]["messages"]
    assert messages[0] == {"role": "system", "content": "Be brief."}
    assert [part["type"][0] for part in messages[1]["content"]] == list("iitit")
    assert [message["content"] for message in messages[2::2]] == ["angry", "happy", "sad"]
    assert messages[-1]["content"][1]["text"] == "Of 3: angry, happy, sad? {x}"


def test_errors_in_a_list_keep_their_reason_and_a_bad_key_is_fatal(world, server):
    """As Gemini gives them."""

    def error(message):
        return 400, {}, [{"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}]

    reasons = ["Unable to process input image.", "API key not valid. Please pass a valid API key."]
    server.respond = lambda number: error(reasons[number > 1])
    results = world.audit(world.pictures(2), [server.model], ONE_BY_ONE).run()
    assert len(server.seen) == 2
    assert results.answers["text"][0] == f"error 400: {reasons[0]}"
    assert results.problems[0].endswith(f"error 400: {reasons[1]}")


@pytest.mark.parametrize(
    ("provider", "sent"),
    [
        ("ollama", {"max_tokens": 2048, "temperature": 0}),
        ("gemini", {"max_tokens": 2048}),
        ("openai", {"max_completion_tokens": 2048}),
    ],
)
def test_each_provider_gets_the_options_that_it_reads(world, server, monkeypatch, provider, sent):
    monkeypatch.setitem(PROVIDERS, provider, (server.model.partition("@")[2], ""))
    world.audit(world.pictures(1), [f"{provider}:toy"]).run()
    body = server.seen[0][1]
    assert {key: body[key] for key in body.keys() - {"model", "messages"}} == sent


def test_a_server_that_wants_the_newer_name_for_the_limit_gets_it(world, server):
    refusal = {"error": {"message": "'max_tokens' is not supported. Use 'max_completion_tokens'."}}
    server.respond = lambda n: (
        (400, {}, refusal) if "max_tokens" in server.seen[n - 1][1] else server.says("sad")
    )
    assert not world.audit(world.pictures(1), [server.model], ONE_BY_ONE).run().problems
    assert [body.get("max_completion_tokens") for _, body in server.seen] == [None, *[2048] * 3]
