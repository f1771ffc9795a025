import pwd

from archs import trust
from archs.user_folders import user_folder


def test_they_follow_the_xdg_rules(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "elsewhere"))
    monkeypatch.delenv("XDG_STATE_HOME")
    assert user_folder("cache") == tmp_path / "elsewhere/memsweep"
    assert user_folder("state") == tmp_path / ".local/state/memsweep"


def test_a_user_without_a_home_has_nothing_remembered(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.delenv("XDG_STATE_HOME")
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)  # as in a container that is given any user id
    trust.remember(["key"], tmp_path)
    assert trust.folders_of("key") == [] and list(tmp_path.iterdir()) == []
