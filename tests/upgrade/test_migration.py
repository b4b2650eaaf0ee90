"""Stored format 1 becomes format 2 whole, wherever that is cut short."""

import errno
import json
import os
import shutil

import pytest
from msgspec.structs import replace

from tests.support.machine import CHECKOUT
from trio_swarm.agents.storage.opening import open_agent
from trio_swarm.agents.storage.store import Store
from trio_swarm.system import checksums, files

KEPT = sorted((CHECKOUT / "tests" / "states" / "0.1.0" / "state" / "agents").iterdir())
each_agent = pytest.mark.parametrize("kept", KEPT, ids=lambda path: path.name)


def copy_of(kept, parent):
    return shutil.copytree(kept, parent / kept.name)


def opened(folder):
    return open_agent(Store(str(folder)))


def lines(folder):
    return (folder / "events.jsonl").read_bytes().splitlines()


@each_agent
def test_every_line_gains_a_checksum_and_is_otherwise_the_same(kept, tmp_path):
    spec, _ = opened(folder := copy_of(kept, tmp_path))
    now = [json.loads(checksums.verified(line)) for line in lines(folder)]
    first_commit = next(line for line in now if line["type"] == "commit")
    assert (first_commit.pop("format"), first_commit.pop("spec")["id"]) == (2, spec.id)
    assert now == [json.loads(line) for line in lines(kept)]
    assert json.loads(checksums.verified((folder / "meta.json").read_bytes()[:-1]))["format"] == 2
    assert sorted(os.listdir(folder)) == sorted(os.listdir(kept))


@each_agent
def test_afterwards_the_log_alone_makes_the_same_agent(kept, tmp_path):
    spec, ledger = opened(folder := copy_of(kept, tmp_path))
    (folder / "meta.json").write_bytes(b"")
    rebuilt_spec, rebuilt = opened(folder)
    assert (rebuilt_spec, ledger.was_live) == (spec, True)
    assert replace(rebuilt, seq=ledger.seq) == ledger


@pytest.mark.parametrize("step", range(1, 7))
@pytest.mark.parametrize("cut", [KeyboardInterrupt(), OSError(errno.ENOSPC, "full")], ids=repr)
def test_a_migration_that_is_cut_short_is_finished_by_the_next(tmp_path, monkeypatch, step, cut):
    expected = opened(whole := copy_of(KEPT[0], tmp_path / "whole"))
    folder, steps = copy_of(KEPT[0], tmp_path / "cut"), iter(range(step - 1))

    def counted(function):
        def call(*args):
            if next(steps, None) is None:
                raise cut
            return function(*args)

        return call

    with monkeypatch.context() as patch, pytest.raises(type(cut)):
        patch.setattr(files, "sync", counted(files.sync))
        patch.setattr(os, "replace", counted(os.replace))
        opened(folder)
    assert (opened(folder), lines(folder)) == (expected, lines(whole))


def test_a_torn_tail_is_dropped_as_the_release_would_have(tmp_path):
    expected = opened(whole := copy_of(KEPT[0], tmp_path / "whole"))
    with (copy_of(KEPT[0], tmp_path) / "events.jsonl").open("ab") as log:
        log.write(b'{"type":"text","agent\0\0\0\n{"type":"com')
    folder = tmp_path / KEPT[0].name
    assert (opened(folder), lines(folder)) == (expected, lines(whole))


def test_an_empty_meta_file_of_format_1_is_made_again_with_word_of_what_is_lost(tmp_path):
    kept = next(path for path in KEPT if path.name.startswith("script"))
    spec, ledger = opened(copy_of(kept, tmp_path / "whole"))
    ((folder := copy_of(kept, tmp_path)) / "meta.json").write_bytes(b"")
    rebuilt_spec, rebuilt = opened(folder)
    assert (rebuilt_spec.name, rebuilt_spec.cwd, rebuilt.turns) == (
        spec.name,
        spec.cwd,
        ledger.turns,
    )
    assert b"engine's arguments" in b"".join(lines(folder))
