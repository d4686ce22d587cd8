"""What every table of sap_assets.toml has in common."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from sap_assets.config.cron import check_cron
from sap_assets.errors import ConfigError, suggest

_SECONDS_IN = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}


class Table(BaseModel):
    """A TOML table. An unknown key is an error, since a typo could turn a protection off."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in data:
                if key not in known:
                    raise ValueError(f"unknown key '{key}'. {suggest(key, known)}")
        return data

    @property
    def secret_variables(self) -> list[str]:
        """The variables that the `_env` settings name, in this table and its subtables."""
        found = []
        for key, value in self:
            if key.endswith("_env") and value:
                found.append(value)
            inner = value.values() if isinstance(value, dict) else value
            for table in inner if isinstance(value, dict | tuple) else [value]:
                found += table.secret_variables if isinstance(table, Table) else []
        return found


def read_text(file: Path) -> str:
    """Read a user's UTF-8 file, or raise a ConfigError that says what is wrong with it."""
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise ConfigError(f"Cannot read {file}: {error.strerror}. Check the path.") from None


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    """Make a path absolute, starting from the folder of sap_assets.toml."""
    if re.search(r"[\x00-\x1f]", str(path)):
        # In double quotes, TOML reads the \t of C:\temp as a tab.
        raise ValueError("holds a control character. Put Windows paths in single quotes.")
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return (folder / path.expanduser()).resolve()


def _check_variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        # Not echoed: the usual mistake is to paste the secret itself.
        raise ValueError("must be the name of an environment variable, such as SAP_PASSWORD.")
    return name


def _parse_duration(value: Any) -> Any:
    if isinstance(value, timedelta):
        return value
    if match := re.fullmatch(r"(\d{1,8}(?:\.\d+)?) ?([a-z]+?)s?", str(value).strip().lower()):
        for unit, seconds in _SECONDS_IN.items():
            if unit.startswith(match[2]) and not match[0].endswith("ms"):
                return timedelta(seconds=float(match[1]) * seconds)
    raise ValueError('must be a number and a unit, such as "90s", "15m", "20h" or "7d".')


def _check_timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(
            f"unknown time zone '{name}'. {suggest(name, available_timezones())}"
        ) from None
    return name


Source = Annotated[str, Field(min_length=1)]
LocalPath = Annotated[Path, AfterValidator(_resolve_path)]
VariableName = Annotated[str, AfterValidator(_check_variable_name)]
Duration = Annotated[timedelta, BeforeValidator(_parse_duration)]
Timezone = Annotated[str, AfterValidator(_check_timezone)]
Cron = Annotated[str, AfterValidator(check_cron)]
