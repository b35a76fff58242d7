from nightloom.tools.base import ToolOutput


def test_the_exit_code_is_added_only_on_failure(call):
    assert call("bash", command="echo fine") == ToolOutput("fine\n")
    assert call("bash", command="true") == ToolOutput("(no output)")
    assert call("bash", command="printf no; exit 2") == ToolOutput("no\n[Exit code 2]", (), True)


def test_the_timeout_is_capped_by_the_job(call):
    output = call("bash", {"command_seconds": 0.1}, command="sleep 60", timeout=600)
    assert output == ToolOutput("[Timed out after 0.1 s]", is_error=True)


def test_file_tools_and_commands_see_the_same_private_folders(call):
    tmp = call("bash", command="printf %s $TMPDIR").text
    for path in (f"{tmp}/a-note.txt", "~/a-note.txt", "$TMPDIR/another-note.txt"):
        call("write", path=path, content="seen")
        assert call("bash", command=f"cat {path}").text == "seen"
    assert call("bash", command="ls -d '$TMPDIR' '~'").is_error
