"""The domains of src/events/serving.hpp, as prefixes for a name."""

LOOP_LAG = "asyncio.lag\x1f"
REQUEST_WAITING = "asyncio.request_waiting\x1f"
REQUEST_SERVICE = "asyncio.request_service\x1f"
LISTENING = "socketserver.listening\x1f"
QUEUE_WAITING = "asyncio.queue_waiting\x1f"
QUEUE_SERVICE = "asyncio.queue_service\x1f"
QUEUE_BUSY = "asyncio.queue_busy\x1f"
