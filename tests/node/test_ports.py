from unittest.mock import Mock

from seatrue_node.ports import SerialPort
from seatrue_shared.settings import Table


def test_an_instrument_that_falls_silent_is_sent_its_startup_commands_again():
    board, table = Mock(), Table({"startup": "Go", "gap_s": 1}, "test")
    port, uart = SerialPort(board, Mock(table=table), {}), board.uart.return_value
    port.instrument.name = "ctd"
    for waiting, start_ms, sent in ((1, 0, 1), (0, 5000, 2)):
        uart.any.return_value = waiting
        for now_ms in range(start_ms, start_ms + (5000 if waiting else 3000), 100):
            port.poll(now_ms)
        assert uart.write.call_count == sent
    uart.write.assert_called_with(b"Go\r\n")
