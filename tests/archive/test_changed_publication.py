"""The life of one steps file on Gitea and Synapse, with the response to every write lost."""

import os
import subprocess

from faulty_provider import HEAD_OF_CONFIG, faulty_provider

RELEASES = "/api/v1/repos/alice/demo/releases"
CALLERS = """
    callers.author = { token.env = "AUTHOR", accounts = ["*/*"] }
    callers.editor = { token.env = "EDITOR", operator = true }
"""
STEPS = """
name = "demo-1"

[steps.draft]
to = "gitea/alice"
operation = "release"
params = { owner = "alice", repo = "demo" }
payload = { tag_name = "v1", name = "Demo 1", body = "The frist release.", draft = true }

[steps.asset]
to = "gitea/alice"
operation = "asset"
params = { owner = "alice", repo = "demo", release = "${draft.id}" }
files = { attachment = "demo.txt" }

[steps.publish]
amends = "draft"
after = "asset"
payload = { draft = false }

[steps.announce]
to = "matrix/alice"
operation = "message"
params = { room = "ROOM" }
payload = { msgtype = "m.text", body = "The frist release: ${publish.url}" }
"""


def test_it_is_approved_published_corrected_audited_and_withdrawn(serve, tmp_path):
    with faulty_provider("gitea") as gitea, faulty_provider("matrix") as matrix:
        providers = [provider.configure(tmp_path, "approval = true") for provider in (gitea, matrix)]
        (tmp_path / "pubtx.toml").write_text("".join([HEAD_OF_CONFIG, CALLERS, *providers]))
        (tmp_path / "demo.txt").write_text("Demo")
        steps, room = tmp_path / "release.toml", matrix.facts["ROOM"]
        steps.write_text(STEPS.replace("ROOM", room))
        losses = ["lose_response"] * 100
        gitea.proxy.script(creates=losses, changes=losses)
        # Only a replay finds a message, so that one response has to arrive.
        matrix.proxy.script(creates=["lose_response", "none", *losses], changes=losses)
        address = serve(AUTHOR="long-token-of-the-author", EDITOR="long-token-of-the-editor")["grpc"]

        def pubtx(*words, caller="author", code=0):
            variables = os.environ | {"PUBTX_SERVER": address, "PUBTX_TOKEN": f"long-token-of-the-{caller}"}
            output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            result = subprocess.run(
                ["pubtx", *words], cwd=tmp_path, env=variables, timeout=600, check=False, **output
            )
            print("$ pubtx", *words, f"\n{result.stdout}exit {result.returncode}")
            assert result.returncode == code
            return result.stdout

        def apply_once_approved(*flags):
            before = len(gitea.proxy.writes() + matrix.proxy.writes())
            pubtx("apply", steps.name, *flags, code=3)
            assert len(gitea.proxy.writes() + matrix.proxy.writes()) == before
            pubtx("approve", "--all", "--note", "x", "--yes", caller="editor")
            pubtx("apply", steps.name, *flags)

        def messages():
            """As a client shows them, with `None` for one that was redacted."""
            events = matrix.ask(f"/_matrix/client/v3/rooms/{room}/messages?dir=f&limit=100")["chunk"]
            shown = {}
            for event in (event for event in events if event["type"] == "m.room.message"):
                if not (edit := event["content"].get("m.relates_to")):
                    shown[event["event_id"]] = event["content"].get("body")
                elif shown[edit["event_id"]]:
                    shown[edit["event_id"]] = event["content"]["m.new_content"]["body"]
            return list(shown.values())

        def assert_published(text):
            [release] = gitea.ask(RELEASES, token="TOKEN2")  # Bob sees no drafts
            assert gitea.ask(RELEASES) == [release]
            assert release["body"].startswith(f"{text}.\n\n<!-- pubtx:")
            assert [asset["name"] for asset in release["assets"]] == ["demo.txt"]
            assert messages() == [f"{text}: {release['html_url']}"]
            return release

        apply_once_approved()
        assert_published("The frist release")

        steps.write_text(steps.read_text().replace("frist", "first"))
        refusal = pubtx("apply", steps.name, code=1)
        assert '- body: "The frist release."' in refusal and '+ body: "The first release."' in refusal
        assert_published("The frist release")
        apply_once_approved("--amend")
        release = assert_published("The first release")
        pubtx("apply", steps.name)

        pubtx("audit", caller="editor")
        gitea.ask(f"{RELEASES}/{release['id']}", "PATCH", {"name": "Renamed"})
        findings = pubtx("audit", caller="editor", code=4)
        assert "demo-1/draft" in findings and "/name" in findings and "2 unchanged, 1 changed" in findings

        apply_once_approved("--withdraw")
        assert (gitea.ask(RELEASES), messages()) == ([], [None])
        assert sum(not write["faulted"] for write in gitea.proxy.writes() + matrix.proxy.writes()) == 1
