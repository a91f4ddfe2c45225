"""Running what the documentation shows."""
import re
import shlex

from harness import ROOT, UNCONFINED, free_port


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def follow(home, page):
    """Saves each block whose first line names a file, and runs each of sh, all in one shell.

    A command must print what follows "# prints". Ports are changed to free ones."""
    script, text = ["set -e"], (ROOT / page).read_text()
    for port in set(re.findall(r":(74\d\d)\b", text)):
        text = text.replace(port, str(free_port()))
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if named := re.match(r"(?:/\*|#|!) ([\w/]+\.\w+)\b.*\n", block):
            script.append(f"printf %s {shlex.quote(block)} >{named[1]}")
        elif language == "sh":
            for line in block.replace("grid up", " ".join(["grid up", *UNCONFINED])).splitlines():
                command, _, wanted = line.partition("# prints ")
                script.append(f'said=$({command}); [[ $said == *{shlex.quote(wanted)}* ]] || '
                              '{ echo "it printed $said" >&2; exit 1; }' if wanted else line)
    assert any("it printed" in line for line in script)
    home.shell("bash", "-xc", "\n".join(script), timeout=240)
