import json
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwell.features.meetings.transcripts import read_transcript
from support.stack import ok
from support.steps import put, step

SAID = "[00:00:01] Ana Núñez: We ship on Friday. Q&A is at 10:30.\n[00:01:05] Bo: I write the notes."
VTT = """WEBVTT - stand-up
Kind: captions

NOTE made by
a recorder

intro
00:01.000 --> 00:03.000 align:start
<v.loud Ana Núñez>We <i>ship</i> on Friday.</v>

00:03.000 --> 00:05.000
<v Ana Núñez>Q&amp;A is
at 10:30.

00:01:05.000 --> 00:01:07.000
<v Bo>I write the notes.
"""
SRT = """1
00:00:01,000 --> 00:00:03,000
Ana Núñez: We ship on Friday.

2
00:00:03,000 --> 00:00:05,000
ANA NÚÑEZ: <b>Q&A</b> is

at 10:30.
3
00:01:05,000 --> 00:01:07,000
{\\an8}- [Bo] I write the notes.
"""
HEADED = "Ana Núñez  0:01\nWe ship on Friday.\nQ&A is at 10:30.\n\nBo  1:05\nI write the notes.\n"
STAMPED = "**Ana Núñez** (0:01): We ship on Friday.\nQ&A is at 10:30.\n01:05 Bo:\nI write the notes."


@pytest.mark.parametrize("text", [SAID, VTT, SRT, HEADED, STAMPED])
@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n"), ("\n\n", " \r")])
def test_every_way_of_saving_a_transcript_reads_the_same(text, start, newline):
    read = read_transcript(start + text.replace("\n", newline))
    assert (str(read), read.speakers) == (SAID, ["Ana Núñez", "Bo"])


def test_a_name_is_the_same_with_other_accents_and_spaces_and_may_be_in_any_script():
    assert str(read_transcript(unicodedata.normalize("NFD", SRT).replace(" ", "\u00a0"))) == SAID
    assert read_transcript("प्रिया: हाँ\n王伟\uff1a好").speakers == ["प्रिया", "王伟"]


def test_colours_copied_from_a_terminal_and_a_curly_apostrophe_change_no_speaker():
    assert str(read_transcript("\n".join(f"\x1b[1;32m{line}\x1b[0m" for line in SAID.splitlines()))) == SAID
    assert read_transcript("O'Neil: one\nBo: two\nO\u2019Neil: three").speakers == ["O'Neil", "Bo"]


def test_what_only_looks_like_a_label_or_a_cue_stays_speech():
    text = "We agreed on this: ship it.\nSee https://example.com/a --> b\n42"
    read = read_transcript(text)
    assert (str(read), read.speakers) == (text, [])


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from(["Ana:", "Bo: ", "[00:01]", "word", "\n", "\r\n", "[Cy] ", "1", "<v Di>"])))
def test_no_word_of_a_text_is_lost(parts):
    text = " ".join([*parts, "word"])
    assert str(read_transcript(text)).count("word") == text.count("word")


OUTCOME = {
    "enhancedNotes": "Shipping on Friday.",
    "title": "Made up",
    "actionItems": [{"text": "Write the notes", "owner": "Bo"}, "Ship"],
    "decisions": ["Friday"],
    "speakerNames": {"Bo": "Bo Li"},
}
STORING = [step(name, f"meeting.{name}") for name in ("saveNotes", "addActionItems", "addDecisions")]


def test_a_file_that_is_handed_in_is_written_up_and_a_poorer_outcome_loses_nothing(own, tmp_path):
    trigger = {"type": "event", "event": "MeetingRecordingStopped"}
    own.publish(step("read", "meeting.readTranscript"), put("meeting_outcome", OUTCOME), *STORING, triggers=[trigger])
    (file := tmp_path / "call.vtt").write_bytes(VTT.replace("\n", "\r\n").encode("utf-16"))
    added = json.loads(own.cli("meetings", "add", file, "--id", "m1", "--title", "Stand-up", "--json").stdout)
    assert own.ended({"id": added["runIds"][0]})["state"]["speakers"] == ["Ana Núñez", "Bo"]

    given = {"meeting_id": "m1", "meeting_outcome": {"enhancedNotes": "", "decisions": ["Monday"]}}
    assert own.run(step("read", "meeting.readTranscript"), *STORING, input=given)["state"]["transcript"] == SAID
    failed = own.run(*STORING, input={**given, "meeting_outcome": "Sorry, no."}, status="failed")
    assert "outputSchema" in failed["error"]

    meeting = ok(own.api.get("/meetings/m1"))
    assert (meeting["title"], meeting["notes"], meeting["decisions"]) == ("Stand-up", "Shipping on Friday.", ["Monday"])
    assert meeting["actionItems"] == [{"text": "Write the notes", "owner": "Bo"}, {"text": "Ship", "owner": None}]
    shown = own.cli("meetings", "show", "m1").stdout
    assert "Ana Núñez, Bo Li" in shown and "- Write the notes (Bo)" in shown
    assert [one["id"] for one in own.items("/meetings")] == ["m1"]
    ok(own.api.delete("/meetings/m1"))
    assert own.api.get("/meetings/m1").status_code == 404


@pytest.mark.parametrize(("text", "cause"), [("WEBVTT\n\nNOTE hello\n", "empty"), ("RIFF\0\0", "not text")])
def test_what_is_no_transcript_is_refused(stack, text, cause):
    answer = stack.api.post("/meetings", json={"transcript": text})
    assert answer.is_client_error and cause in answer.text
