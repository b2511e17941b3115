"""The receiver's state when there is no broker, as in `edgesound serve`."""

import threading
from dataclasses import dataclass, field


@dataclass
class IdleReceiver:
    change_count: int = 0
    error_message: str | None = None
    task_error_messages: list[str] = field(default_factory=list)
    is_alive: bool = True
    subscribed: threading.Event = field(default_factory=threading.Event)  # never set
