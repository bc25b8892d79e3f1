"""`weather`: the forecast for a named location, from Open-Meteo."""

from pydantic import BaseModel, Field, HttpUrl
from yarl import URL

from crew.tools.credentials import read_secret
from crew.tools.http_client import send_request
from crew.tools.settings import WeatherSettings
from crew.tools.tool import Tool, ToolContext, ToolError

_SERVICE_NAME = "The weather service"
# The highest WMO weather code of each range, and its description.
_CONDITIONS = (
    (0, "clear"), (1, "mainly clear"), (2, "partly cloudy"), (3, "overcast"), (48, "fog"),
    (55, "drizzle"), (57, "freezing drizzle"), (65, "rain"), (67, "freezing rain"), (77, "snow"),
    (82, "rain showers"), (86, "snow showers"), (99, "thunderstorm"),
)  # fmt: skip


class WeatherQuery(BaseModel, frozen=True, extra="forbid"):
    place: str = Field(min_length=2, max_length=80, description="A town, as in `Paris, Texas`.")
    days: int = Field(default=3, ge=1, le=14, description="Days of forecast, starting today.")


class _Location(BaseModel):
    name: str
    latitude: float
    longitude: float
    admin1: str = ""
    country: str = ""
    country_code: str = ""

    @property
    def label(self) -> str:
        return ", ".join(dict.fromkeys(filter(None, (self.name, self.admin1, self.country))))

    def is_in_region(self, region: str) -> bool:
        return region.casefold() in map(
            str.casefold, (self.admin1, self.country, self.country_code)
        )


class _GeocodingResponse(BaseModel):
    results: list[_Location] = []


class _CurrentWeather(BaseModel):
    temperature_2m: float
    wind_speed_10m: float
    weather_code: int


class _DailyForecast(BaseModel):
    time: list[str]
    weather_code: list[int | None]
    temperature_2m_min: list[float | None]
    temperature_2m_max: list[float | None]


class _Forecast(BaseModel):
    current: _CurrentWeather
    daily: _DailyForecast


def build_weather_tool(settings: WeatherSettings) -> Tool:
    key_query = (
        {"apikey": read_secret(settings.api_key_env, "weather")} if settings.api_key_env else {}
    )

    async def fetch_json[M: BaseModel](url: HttpUrl, model: type[M], **query: str | float) -> M:
        response = await send_request(
            _SERVICE_NAME, URL(str(url)).update_query({**query, **key_query})
        )
        response.raise_for_status(_SERVICE_NAME)
        return model.model_validate_json(response.body)

    async def fetch_forecast(query: WeatherQuery, _: ToolContext) -> str:
        town, *regions = (part.strip() for part in query.place.split(","))
        candidates = (
            await fetch_json(settings.geocoding_url, _GeocodingResponse, name=town, count=20)
        ).results
        location = next(
            (
                candidate
                for candidate in candidates
                if all(map(candidate.is_in_region, filter(None, regions)))
            ),
            None,
        )
        if location is None:
            labels = "; ".join(candidate.label for candidate in candidates[:5])
            raise ToolError("No such place was found." + (labels and f" There are: {labels}."))
        forecast = await fetch_json(
            settings.forecast_url,
            _Forecast,
            latitude=location.latitude,
            longitude=location.longitude,
            current=",".join(_CurrentWeather.model_fields),
            daily=",".join(name for name in _DailyForecast.model_fields if name != "time"),
            forecast_days=query.days,
            timezone="auto",
        )
        return _format_forecast(location, forecast)

    return Tool(
        name="weather",
        description="The present weather and the daily forecast for a town.",
        arguments=WeatherQuery,
        run=fetch_forecast,
        read_only=True,
        timeout_seconds=10,
    )


def _describe_condition(code: int) -> str:
    return next(
        (description for max_code, description in _CONDITIONS if code <= max_code),
        "unknown conditions",
    )


def _format_temperature(celsius: float) -> str:
    return f"{celsius:g} °C ({round(celsius * 1.8 + 32)} °F)"


def _format_forecast(location: _Location, forecast: _Forecast) -> str:
    now, daily = forecast.current, forecast.daily
    days = zip(
        daily.time,
        daily.weather_code,
        daily.temperature_2m_min,
        daily.temperature_2m_max,
        strict=True,
    )
    return "\n".join(
        [
            f"Weather now in {location.label}: {_describe_condition(now.weather_code)}, "
            f"{_format_temperature(now.temperature_2m)}, wind {now.wind_speed_10m:g} km/h.",
            *(
                f"{day}: {_describe_condition(code)}, "
                f"from {_format_temperature(low)} to {_format_temperature(high)}."
                for day, code, low, high in days
                if code is not None and low is not None and high is not None
            ),
            "Weather data by Open-Meteo.com.",
        ]
    )
