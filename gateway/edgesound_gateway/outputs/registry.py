"""Create the configured outputs.

An output type is a module of this package that exports `Settings` and `create_output`. It is
imported only if it is configured.
"""

from edgesound.common.errors import ConfigError
from edgesound.common.plugins import import_plugin, validate_options
from edgesound.config.plugins import PluginSettings
from edgesound_gateway import outputs
from edgesound_gateway.config.gateway import GatewayConfig
from edgesound_gateway.outputs.base import Output, OutputContext
from edgesound_gateway.store import ClipFiles, Database

_INTERNAL_MODULES = (
    "base", "delivery_check", "dispatcher", "formatting", "incident_messages", "manager",
    "notifications", "registry", "station_monitor", "subscriptions", "worker",
)  # fmt: skip


def create_context(config: GatewayConfig, database: Database) -> OutputContext:
    clip_files = ClipFiles(config.clips_directory, database)
    return OutputContext(config.timezone, database, clip_files, config.http.base_url)


def create_outputs(config: GatewayConfig, context: OutputContext) -> dict[str, Output]:
    """The entries of `notify` and `outputs`, by their key paths, such as `notify.0`."""
    created = {}
    for index, shorthand in enumerate(config.notify):
        key, entry = f"notify.{index}", shorthand.expand_entry()
        created[key] = _create_output(entry, context, key, error_key=f"{key}.{entry.type}")
    for index, entry in enumerate(config.outputs):
        key = f"outputs.{index}"
        created[key] = _create_output(entry, context, key, error_key=key)
    return created


def _create_output(
    entry: PluginSettings, context: OutputContext, key: str, error_key: str
) -> Output:
    module = import_plugin(outputs, entry.type, key=f"{key}.type", exclude=_INTERNAL_MODULES)
    settings = validate_options(module.Settings, entry.options, key, entry.base_directory)
    try:
        return module.create_output(settings, context)
    except ConfigError as error:
        raise ConfigError(f"{error_key} {error}") from None
