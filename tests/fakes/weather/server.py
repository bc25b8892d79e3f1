"""Open-Meteo's geocoding and forecast APIs on loopback, refusing variables they do not have."""

from contextlib import asynccontextmanager

from aiohttp import web

from tests.fakes.http_service.server import run_http_service

LOCATIONS = [
    {"name": "Paris", "latitude": 48.85, "longitude": 2.35, "country": "France"},
    {"name": "Paris", "latitude": 33.66, "longitude": -95.56, "admin1": "Texas"},
]
DAILY = {
    "weather_code": [61, 0, None],
    "temperature_2m_min": [-1.5, 2.0, None],
    "temperature_2m_max": [5.0, 8.5, None],
}


async def _handle_search(request):
    matches = [
        location
        for location in LOCATIONS
        if location["name"].lower() == request.query["name"].lower()
    ]
    return web.json_response({"generationtime_ms": 0.5} | ({"results": matches} if matches else {}))


async def _handle_forecast(request):
    query = request.query
    celsius = 4.0 if float(query["latitude"]) > 40 else 20.0
    current = {"temperature_2m": celsius, "wind_speed_10m": 12.5, "weather_code": 3}
    days = int(query.get("forecast_days", 7))
    try:
        body = {
            "current": {name: current[name] for name in query["current"].split(",")},
            "daily": {name: DAILY[name][:days] for name in query["daily"].split(",")},
        }
    except KeyError as error:
        return web.json_response({"error": True, "reason": f"Invalid value {error}"}, status=400)
    body["daily"]["time"] = ["2027-01-04", "2027-01-05", "2027-01-06"][:days]
    return web.json_response(body)


@asynccontextmanager
async def run_weather_service():
    """Yields the service, and the `[tools.weather]` table that reaches it."""
    async with run_http_service() as service:
        service.routes = {"/v1/search": _handle_search, "/v1/forecast": _handle_forecast}
        table = {
            "enabled": True,
            "geocoding_url": f"{service.url}/v1/search",
            "forecast_url": f"{service.url}/v1/forecast",
        }
        yield service, table
