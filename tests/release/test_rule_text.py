"""`gatsy rules` changes one rule, and nothing else in the file."""

import pytest

from gatsy.errors import InputError
from gatsy.release.rule_editing import edit_rules
from gatsy.store import open_store

EDITED = """\
# Ask legal before changing this.
exclude:
  # Ticket 12
  - 007  # a hoax
  - no
  # Ticket 13
ban: [[a, b], [c, d]]  # feuds
pin:
- - a
  - c
"""


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        (EDITED, ("exclude", ["x: 1"]), EDITED.replace("  - no\n", "  - no\n  - 'x: 1'\n")),
        (EDITED, ("ban", ["e", "7"]), EDITED.replace("d]]", "d], [e, '7']]")),
        (EDITED, ("pin", ["e", "f"]), EDITED + "- [e, f]\n"),
        (EDITED, ("exclude", ["007"], True), EDITED.replace("- 007  ", "")),
        (EDITED, ("exclude", ["no"], True), EDITED.replace("  - no\n", "")),
        (EDITED, ("ban", ["b", "a"], True), EDITED.replace("[a, b], ", "")),
        (EDITED, ("ban", ["c", "d"], True), EDITED.replace(", [c, d]", "")),
        (EDITED, ("pin", ["a", "c"], True), EDITED.replace("- - a\n  - c\n", "")),
        ("# none yet", ("exclude", ["é"]), "# none yet\nexclude:\n  - é\n"),
        ("exclude:  # none\r\nban: []\r\n", ("exclude", ["a"]), "exclude:  # none\r\n  - a\r\nban: []\r\n"),
        ("ban: []  # none\n", ("ban", ["a", "b"]), "ban: [[a, b]]  # none\n"),
        ('{"ban": []}', ("exclude", ["a"]), "exclude:\n- a\nban: []\npin: []\n"),
    ],
)
def test_comments_stay(tmp_path, before, change, after):
    (tmp_path / "rules.yaml").write_bytes(before.encode())
    edit_rules(open_store(str(tmp_path)), *change)
    assert (tmp_path / "rules.yaml").read_bytes().decode() == after


def test_a_file_whose_comments_would_be_lost_is_left_alone(tmp_path):
    (tmp_path / "rules.yaml").write_text(text := "{ban: []}  # keep\n")
    with pytest.raises(InputError, match="by hand"):
        edit_rules(open_store(str(tmp_path)), "exclude", ["a"])
    assert (tmp_path / "rules.yaml").read_text() == text
