"""The model of a ready agent's file, asked one question at a time as a judge."""

from typing import TYPE_CHECKING

from dfah_protocol.price import priced_usd
from dfah_protocol.tokens import summed_usage
from dfah_worker.agents.ready.settings import ReadyAgentSettings
from dfah_worker.scoring.judge import JudgeError, JudgeFee

if TYPE_CHECKING:
    from dfah_worker.agents.ready.chat import ChatClient


class ReadyJudgeModel:
    def __init__(self, settings: ReadyAgentSettings, client: "ChatClient | None") -> None:
        self.provider, self.name = settings.provider, settings.model
        self.endpoint, self.prompt = settings.base_url, settings.prompt
        streaming = {"stream": True, "stream_options": {"include_usage": True}}
        self.options = (streaming if settings.stream else {}) | settings.settings
        self._client = client

    async def ask(self, instructions: str, question: str, fee: JudgeFee) -> str:
        if self._client is None:
            raise JudgeError("this process loaded the judge without its key")
        messages = [
            {"role": "system", "content": instructions},
            {"role": "user", "content": question},
        ]
        payload = {"model": self.name, **self.options, "messages": messages}
        fee.usd = None
        self._client.hold()
        try:
            reply = await self._client.complete(payload)
        except Exception as error:
            if 400 <= getattr(error, "status_code", 0) < 500:
                fee.usd = 0.0  # A request that was refused is not billed.
            raise
        finally:
            await self._client.release()
        fee.usd = priced_usd(fee.price, summed_usage([reply.tokens], {})) if fee.price else None
        if reply.cut_short:
            raise JudgeError(f"the judge's reply was cut short ({reply.cut_short})")
        return reply.answer
