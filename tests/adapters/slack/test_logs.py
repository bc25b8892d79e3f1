from adapters.slack.client import configure_sdk_logger


def test_redacts_socket_ticket_in_connection_errors(caplog):
    error = OSError("403, url='wss://wss-primary.slack.com/link/?ticket=12ab-34cd&app_id=5'")
    configure_sdk_logger().error(f"Failed to connect (error: {error})", exc_info=error)
    assert "Failed to connect" in caplog.text
    assert "12ab" not in caplog.text
