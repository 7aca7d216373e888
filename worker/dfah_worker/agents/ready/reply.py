"""A Chat Completions answer, for an agent that must act on all of it."""

from functools import lru_cache

from dfah_protocol.log import log
from dfah_protocol.tokens import Tokens
from dfah_tracing.apis.chat.reply import ChatReply
from dfah_tracing.apis.chat.usage import unknown_counts
from dfah_tracing.apis.reply import ReportedError, shown
from dfah_worker.answers.content import answer_text
from dfah_worker.answers.reasoning import without_reasoning
from dfah_worker.provider_errors.bodies import ErrorInAnswer


class Reply(ChatReply):
    # Its path is the calls that it runs, so a call in any other form is not understood.
    other_calls = ()
    first_token_ms: float | None = None

    def absorb(self, body: object) -> bool:
        try:
            has_output = super().absorb(body)
        except ReportedError as error:
            raise ErrorInAnswer(error.body) from None
        while self.ignored:
            _warn_once("message", shown(self.ignored.pop()))
        return has_output

    def _joined(self, texts: list[str]) -> str:
        return answer_text([{"text": text} for text in texts]) or ""

    @property
    def answer(self) -> str:
        return without_reasoning(self.text)

    @property
    def problem(self) -> str | None:
        return None if self.cut_short else super().problem

    @property
    def tokens(self) -> Tokens | None:
        for name in unknown_counts(self._usage):
            _warn_once("usage", shown(name))
        return super().tokens


@lru_cache(maxsize=256)
def _warn_once(place: str, name: str) -> None:
    log.warning("reply_field_unknown", place=place, field=name)
