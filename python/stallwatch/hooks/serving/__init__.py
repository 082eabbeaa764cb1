"""asyncio servers: the lag of their loop, their queues, and where each request waits."""
