"""What is refused as an image, and what is kept of one."""

import base64
import json
import os
from pathlib import Path

import pytest

from tests.support.pictures import png
from trio_swarm.agents.storage import image_files
from trio_swarm.engines import images
from trio_swarm.protocol import codec, limits
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.protocol.methods import InlineImage

GIF = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
WEBP = base64.b64decode("UklGRhoAAABXRUJQVlA4TA0AAAAvAAAAEAcQERGIiP4HAA==")
JPEG = base64.b64decode(
    "/9j/2wBDAAMCAgICAgMCAgIDAwMDBAYEBAQEBAgGBgUGCQgKCgkICQkKDA8MCgsOCwkJDRENDg8QEBEQCgwSExIQEw8QEBD/"
    "yQALCAABAAEBAREA/8wABgAQEAX/2gAIAQEAAD8A0s8g/9k="
)


@pytest.mark.parametrize(
    ("data", "kind"), [(png(), "png"), (GIF, "gif"), (WEBP, "webp"), (JPEG, "jpeg")], ids="1234"
)
def test_a_format_is_known_by_its_content_and_half_a_file_is_refused(data, kind):
    (name,) = image_files.checked([InlineImage(data, "misnamed.txt")])
    assert images.Image(name).media_type == f"image/{kind}"
    with pytest.raises(SwarmError, match=f"only the start of a {kind.upper()}"):
        image_files.checked([InlineImage(data[:-5])])


def test_text_cannot_pose_as_an_image():
    image = images.Image("0" * 32 + ".png")
    frame = {"text": codec.encode(image.data).decode(), "data": image.data, "url": image.url}
    filled = json.loads(images.fill_in(codec.encode(frame).decode(), lambda name: "AAAA"))
    assert filled == frame | {"data": "AAAA", "url": "data:image/png;base64,AAAA"}


@pytest.mark.slow
def test_a_bad_image_is_refused_before_anything_is_queued(machine, puppet):
    puppet()
    machine.spawn(name="sh")
    (machine.work / "good.png").write_bytes(png())
    (machine.work / "notes.png").write_text("<svg/>")
    (machine.work / "empty.png").touch()
    (machine.work / "big.png").write_bytes(png() + bytes(limits.IMAGE_BYTES))
    for file, cause in (
        ("notes.png", "notes.png is not a PNG, JPEG, GIF or WebP image"),
        ("empty.png", "empty.png is not a PNG"),
        ("big.png", "may have 10 MiB together, and big.png takes them over"),
        ("/dev/zero", "may have 10 MiB"),
        ("none.png", "none.png: No such file"),
        (".", "Is a directory"),
    ):
        words = ("send", "--image", "good.png", "--image", file, "a", "look")
        assert cause in machine.swarm(*words, status=1).stderr
    assert "not a PNG" in machine.swarm("run", "--image", "notes.png", "look", status=1).stderr
    assert "needs a prompt" in machine.swarm("run", "--image", "good.png", status=1).stderr
    assert "no use for" in machine.swarm("send", "--image", "good.png", "sh", "x", status=1).stderr
    os.mkfifo(pipe := machine.work / "pipe")
    good, big = str(machine.work / "good.png"), str(machine.work / "big.png")
    for given, code in (
        *(([path], "INVALID_PARAMS") for path in (str(pipe), "good.png", "/\0", {"data": "%"})),
        ([big], "TOO_LARGE"),
        ([good] * (limits.IMAGES + 1), "TOO_LARGE"),
    ):
        assert machine.refusal("agent.send", agent="a", prompt="x", image=given).code == code
    assert [agent["turn"] for agent in machine.call("agent.list")["agents"]] == [None, None]
    assert not (machine.folder() / "images").exists()


@pytest.mark.slow
def test_a_queued_image_outlives_its_file_and_one_whose_copy_is_gone_is_not_sent(machine, model):
    model.install("claude")
    machine.spawn(f"GATE: {machine.root / 'gate'}", engine="claude")
    for name, side in (("large.png", 1850), ("lost.png", 8)):
        (path := machine.work / name).write_bytes(png(side))
        turn = machine.json("send", "--image", name, "a", name)
        path.unlink()
    Path(turn["images"][0]).unlink()
    machine.kill_daemon()
    (machine.root / "gate").touch()
    assert machine.wait("t3")["error"]["code"] == "DAMAGED_RECORD"
    assert machine.statuses() == ["done", "done", "failed"]
    assert model.requests()[-1]["images"] == 1
    assert (machine.folder() / "events.jsonl").stat().st_size < 100_000
