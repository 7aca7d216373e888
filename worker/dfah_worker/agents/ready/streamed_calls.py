from dfah_tracing.apis.chat.streamed_calls import RequestedTool

__all__ = ["RequestedTool"]
