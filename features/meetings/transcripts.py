"""Reads a meeting's transcript, as plain text, WebVTT or SRT, into utterances."""

import html
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field

_TIME = r"(?:\d{1,3}:)?\d{1,2}:\d{2}(?:[.,]\d{1,3})?"
_TIMING = re.compile(r"(\d{1,3}(?::\d{1,2}){1,2})(?:[.,:]\d{1,3})?\s*-->\s*\d")
# Said by what it leaves out, since \w lacks the vowel signs of many scripts.
_IN_A_NAME = r"[^\s:\uff1a\[\]<>,;?!\"*=]"
_NAME = rf"[^\W\d_]{_IN_A_NAME}{{0,40}}(?:,? {_IN_A_NAME}{{1,40}}){{0,4}}"
_LABEL = re.compile(
    rf"(?:[\[(]?(?P<before>{_TIME})[\])]?\s+(?:- )?)?(?:(?:-|>>)\s*)?(?:\*\*)?"
    rf"(?:\[(?P<boxed>{_NAME})\](?::|(?=\s+\S))|(?P<name>{_NAME}?)(?:\*\*)?(?:\s+[\[(](?P<after>{_TIME})[\])])?"
    rf"\s?(?::(?:\*\*)?(?=\s|$)|\uff1a))\s*"
)
# A speaker and a time on a line of their own, above what was said.
_HEADING = re.compile(rf"(?P<name>{_NAME})(?:\s{{2,}}|\t)(?P<time>{_TIME})")
_STAMP = re.compile(rf"\[({_TIME})\]\s*")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]*)>", re.IGNORECASE)
_MARKUP = re.compile(rf"</?(?:[biucv]|font|lang|ruby|rt)(?:[.\s][^<>]*)?>|<{_TIME}>|\{{\\an?\d+\}}", re.IGNORECASE)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_AS_TYPED = str.maketrans("\u00a0\u202f", "  ", "\ufeff\u200b\u200e\u200f")
_NOT_SPEECH = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?:\s|$)")


@dataclass
class Utterance:
    """What one speaker says before the next begins."""

    speaker: str | None
    start: str | None
    """As hh:mm:ss."""
    lines: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        parts = self.start and f"[{self.start}]", self.speaker and f"{self.speaker}:", *self.lines
        return " ".join(filter(None, parts))


@dataclass(frozen=True)
class Transcript:
    utterances: list[Utterance]

    @property
    def speakers(self) -> list[str]:
        return list(dict.fromkeys(utterance.speaker for utterance in self.utterances if utterance.speaker))

    def __str__(self) -> str:
        """An utterance a line, which reads back as the same transcript."""
        return "\n".join(map(str, self.utterances))


def read_transcript(text: str) -> Transcript:
    """Raises ValueError for what is no transcript."""
    if "\0" in text:
        raise ValueError("the transcript holds NUL characters, so it is not text. Give text, WebVTT or SRT")
    text = unicodedata.normalize("NFC", _COLOUR.sub("", text)).translate(_AS_TYPED)
    lines = [line.strip() for line in text.splitlines()]
    opening = next(filter(None, lines), "").upper()
    is_vtt = opening.startswith("WEBVTT")
    has_cues = is_vtt or any(map(_TIMING.match, lines))
    utterances: list[Utterance] = []
    spellings: dict[str, str] = {}
    for utterance in _cue_utterances(lines, is_vtt=is_vtt) if has_cues else _text_utterances(lines):
        utterance.lines = [" ".join(line.split()) for line in utterance.lines if line.strip()]
        if utterance.speaker:
            name = " ".join(utterance.speaker.split())
            utterance.speaker = spellings.setdefault(name.casefold().replace("\u2019", "'"), name)
        if utterances and utterance.speaker and utterance.speaker == utterances[-1].speaker:
            utterances[-1].lines += utterance.lines
        elif utterance.lines or (utterance.speaker and not has_cues):
            utterances.append(utterance)
    if not any(utterance.lines for utterance in utterances):
        raise ValueError("the transcript is empty: nothing is said in it")
    return Transcript(utterances)


def _clock(time: str | None) -> str | None:
    if time is None:
        return None
    parts = re.split("[.,]", time)[0].split(":")
    return ":".join(part.zfill(2) for part in ["0", *parts][-3:])


def _labelled(line: str, start: str | None = None) -> Utterance | None:
    if not (label := _LABEL.match(line)):
        return None
    name = label["boxed"] or label["name"]
    # "We agreed on this: ..." is a sentence. Names of several words end in a capital, a digit or a bracket.
    if name.count(" ") > 1 and name.rpartition(" ")[2][0].islower():
        return None
    return Utterance(name, start or _clock(label["before"] or label["after"]), [line[label.end() :]])


def _text_utterances(lines: list[str]) -> Iterator[Utterance]:
    utterance = Utterance(None, None)
    for line in lines:
        if heading := _HEADING.fullmatch(line):
            begun: Utterance | None = Utterance(heading["name"], _clock(heading["time"]))
        elif not (begun := _labelled(line)) and (stamp := _STAMP.match(line)):
            begun = Utterance(None, _clock(stamp[1]), [line[stamp.end() :]])
        if begun or not utterance.speaker:
            yield utterance
            utterance = begun or Utterance(None, None, [line])
        else:
            utterance.lines.append(line)
    yield utterance


def _cue_utterances(lines: list[str], *, is_vtt: bool) -> Iterator[Utterance]:
    has_voices = any(map(_VOICE.search, lines))
    utterance, start, is_comment = Utterance(None, None), None, False
    for before, line, after in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        if timing := _TIMING.match(line):
            yield utterance
            start, is_comment = _clock(timing[1]), False
            utterance = Utterance(None, start)
            continue
        if not before:
            is_comment = is_vtt and bool(_NOT_SPEECH.match(line) or start is None)
        if is_comment or (_TIMING.match(after) and (line.isdecimal() or (is_vtt and not before))):
            continue
        said, *voices = _VOICE.split(line)
        if not has_voices and (begun := _labelled(_plain(said, is_vtt), start)):
            yield utterance
            utterance = begun
        else:
            utterance.lines.append(_plain(said, is_vtt))
        for name, words in zip(voices[::2], voices[1::2], strict=True):
            yield utterance
            utterance = Utterance(html.unescape(name).strip() or None, start, [_plain(words, is_vtt)])
    yield utterance


def _plain(text: str, is_vtt: bool) -> str:
    bare = _MARKUP.sub("", text)
    return html.unescape(bare) if is_vtt else bare
