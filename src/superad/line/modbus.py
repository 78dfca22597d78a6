"""A Modbus TCP server on a thread of its own, which answers only the listed addresses."""

import asyncio
import ipaddress
import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Protocol, cast

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.server.requesthandler import ServerRequestHandler
from pymodbus.simulator import SimData, SimDevice

from superad.errors import SettingsError
from superad.line.plan import ModbusPlan
from superad.line.registers import MIRROR, REGISTERS, Holding, Input

_COIL_FUNCTIONS, _READ_DISCRETE_INPUTS, _READ_INPUT_REGISTERS = (1, 5, 15), 2, 4
_BITS = 16


class Registers(Protocol):
    """Only the server's thread calls these, so each request sees one moment."""

    holding: list[int]

    def inputs(self, wanted: range) -> list[int]:
        """All the input registers."""

    async def write(self, address: int, values: list[int]) -> bool:
        """Set holding registers, and say whether that was accepted."""


@contextmanager
def serving(plan: ModbusPlan, registers: Registers) -> Iterator[int]:
    """Yields the port."""

    async def start() -> _Server:
        server = _Server(plan, registers)
        if not await server.listen():
            raise SettingsError(
                f"The station cannot listen for the PLC on {plan.listen}. The port may be in use, "
                "and one below 1024 needs privileges."
            )
        return server

    async def stop(server: _Server) -> None:
        server.close()

    logging.getLogger("pymodbus.logging").setLevel(logging.CRITICAL)  # It dumps every bad request.
    loop = asyncio.new_event_loop()
    with ThreadPoolExecutor(1, "modbus") as thread:
        thread.submit(loop.run_forever)
        try:
            server = asyncio.run_coroutine_threadsafe(start(), loop).result()
            try:
                yield cast(asyncio.Server, server.transport).sockets[0].getsockname()[1]
            finally:
                asyncio.run_coroutine_threadsafe(stop(server), loop).result()
        finally:
            loop.call_soon_threadsafe(loop.stop)
    loop.close()


class _Server(ModbusTcpServer):
    def __init__(self, plan: ModbusPlan, registers: Registers) -> None:
        super().__init__(SimDevice(0, SimData(0)), address=plan.address)
        self.context, self.networks = cast(Any, _Tables(registers)), plan.networks

    def callback_new_connection(self) -> ServerRequestHandler:
        return _Connection(self, None, None, None)  # type: ignore[no-untyped-call]


class _Connection(ServerRequestHandler):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        peer, allowed = transport.get_extra_info("peername"), self.server.networks
        if allowed and not (peer and any(ipaddress.ip_address(peer[0]) in n for n in allowed)):
            self.close()


class _Tables:
    """What pymodbus asks of a data store. Every unit id means the station."""

    def __init__(self, registers: Registers) -> None:
        self._registers = registers

    async def async_getValues(
        self, device: int, function: int, address: int, count: int = 1
    ) -> list[int] | list[bool] | ExcCodes:
        table: list[int] | list[bool]
        if function in _COIL_FUNCTIONS:
            table = _bits(self._registers.holding[Holding.CONTROL])
        elif function == _READ_DISCRETE_INPUTS:
            table = _bits(self._registers.inputs(range(1))[Input.STATUS])
        elif function == _READ_INPUT_REGISTERS or address >= MIRROR:
            address -= 0 if function == _READ_INPUT_REGISTERS else MIRROR
            table = self._registers.inputs(range(address, address + count))
        else:
            table = self._registers.holding
        is_within = address + count <= len(table)
        return table[address : address + count] if is_within else ExcCodes.ILLEGAL_ADDRESS

    async def async_setValues(
        self, device: int, function: int, address: int, values: list[int]
    ) -> ExcCodes | None:
        is_coils = function in _COIL_FUNCTIONS
        if address + len(values) > (_BITS if is_coils else REGISTERS):
            return ExcCodes.ILLEGAL_ADDRESS
        if is_coils:
            bits = _bits(self._registers.holding[Holding.CONTROL])
            bits[address : address + len(values)] = map(bool, values)
            address, values = Holding.CONTROL, [sum(bit << place for place, bit in enumerate(bits))]
        return None if await self._registers.write(address, values) else ExcCodes.DEVICE_BUSY


def _bits(word: int) -> list[bool]:
    return [bool(word >> place & 1) for place in range(_BITS)]
