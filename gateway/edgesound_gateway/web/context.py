"""The components of a running gateway, as a FastAPI dependency."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from fastapi import Depends, Request

from edgesound_gateway.config.gateway import GatewayConfig
from edgesound_gateway.ingest.idle_receiver import IdleReceiver
from edgesound_gateway.ingest.receiver import Receiver
from edgesound_gateway.outputs.manager import OutputManager
from edgesound_gateway.services.accounts import AccountService
from edgesound_gateway.services.downlink import Downlink
from edgesound_gateway.store.clip_files import ClipFiles
from edgesound_gateway.store.database import Database


@dataclass(frozen=True)
class GatewayContext:
    config: GatewayConfig
    database: Database
    receiver: Receiver | IdleReceiver
    outputs: OutputManager
    downlink: Downlink
    url: str
    notice: str | None = None  # shown at the top of every page

    def record_change(self) -> None:
        """Make the open pages refresh."""
        self.receiver.change_count += 1

    @cached_property
    def accounts(self) -> AccountService:
        return AccountService(self.database, has_shared_password=bool(self.config.http.password))

    @property
    def clip_files(self) -> ClipFiles:
        return ClipFiles(self.config.clips_directory, self.database)

    @property
    def error_messages(self) -> list[str]:
        receiver_messages = self.receiver.error_message, *self.receiver.task_error_messages
        return list(filter(None, (*receiver_messages, *self.outputs.error_messages)))


def _get_gateway(request: Request) -> GatewayContext:
    return request.app.state.gateway


GatewayDependency = Annotated[GatewayContext, Depends(_get_gateway)]
