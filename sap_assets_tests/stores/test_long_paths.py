from pathlib import PureWindowsPath

import pytest

from sap_assets.stores.long_paths import extended_length, remove_tree


@pytest.mark.parametrize(
    ("path", "extended"),
    [
        ("C:/Users/Jürgen/index", r"\\?\C:\Users\Jürgen\index"),
        (r"\\files\share\index", r"\\?\UNC\files\share\index"),
        (r"\\?\C:\index", r"\\?\C:\index"),
        (r"\\?\UNC\files\share\index", r"\\?\UNC\files\share\index"),
    ],
)
def test_drives_and_shares_get_the_prefix_that_lifts_the_length_limit_once(path, extended):
    assert extended_length(PureWindowsPath(path)) == extended


def test_a_removal_that_fails_is_an_error_unless_told_otherwise(tmp_path):
    remove_tree(tmp_path / "absent", ignore_errors=True)
    with pytest.raises(FileNotFoundError):
        remove_tree(tmp_path / "absent")
