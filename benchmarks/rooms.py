"""Rooms under load on loopback: 200 rooms of 5 connected members, who vote at random times.

A vote's latency runs from its request until another member has the room with that vote in it.
"""

import argparse
import asyncio
import json
import random
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
from service import run_server
from timing import EVENHAND, Measurement, format_megabytes, get_data_directory, print_measurements

import evenhand as eh
from evenhand.service.connections import reserve_file_descriptors

MEMBER_COUNT = 5
RATING_COUNT = 12
SETUP_CONCURRENCY = 4
TIMEOUT_SECONDS = 600
DRAIN_TIMEOUT_SECONDS = 30


@dataclass
class Client:
    """A minimal HTTP client, since the load generator shares its cores with the server."""

    port: int
    token: str = ""
    path: str = "/v1/rooms"

    async def open_request(self, method, route, body=None):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        content = "" if body is None else json.dumps(body)
        writer.write(
            f"{method} {self.path}{route} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
            f"Authorization: Bearer {self.token}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(content)}\r\n\r\n{content}".encode()
        )
        headers = await reader.readuntil(b"\r\n\r\n")
        if not headers.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(f"{method} {route}: {headers[:12]} {await reader.read()}")
        return reader, writer

    async def send_request(self, method, route="", body=None):
        reader, writer = await self.open_request(method, route, body)
        content = await reader.read()
        writer.close()
        return json.loads(content)


@dataclass
class Member:
    client: Client
    view: dict = field(default_factory=dict)
    updates: list = field(default_factory=list)
    """The time and version of each view received."""
    writes: list = field(default_factory=list)
    """The start time and acknowledged version of each vote."""
    votes: dict = field(default_factory=dict)

    async def follow_events(self):
        """Request the room whenever an event names a newer version, as the page does."""
        reader, writer = await self.client.open_request("GET", "/events")
        try:
            async for line in reader:
                is_event = line.startswith(b"data:")
                if is_event and json.loads(line[5:])["version"] > self.view.get("version", -1):
                    self.view = await self.client.send_request("GET")
                    self.updates.append((time.perf_counter(), self.view["version"]))
        finally:
            writer.close()

    async def send_votes(self, rng, seconds, vote_count):
        origin = time.perf_counter()
        for offset in sorted(rng.uniform(0, seconds) for _ in range(vote_count)):
            await asyncio.sleep(origin + offset - time.perf_counter())
            items = [item["id"] for item in self.view["list"]["items"]]
            item = rng.choice([item for item in items if item not in self.votes])
            self.votes[item] = rng.choice(["yes", "yes", "fine", "fine", "no"])
            start = time.perf_counter()
            body = {"votes": {item: self.votes[item]}}
            version = (await self.client.send_request("PUT", "/votes", body))["version"]
            self.writes.append((start, version))

    async def count_lost_votes(self):
        """Add the voted items as options, which lists the member's stored vote on each."""
        await self.client.send_request("PUT", "/options", {"add_items": list(self.votes)})
        options = (await self.client.send_request("GET"))["options"]
        stored = {option["id"]: option["my_vote"] for option in options}
        return sum(stored.get(item) != vote for item, vote in self.votes.items())


async def create_room(port, rng, semaphore):
    async with semaphore:
        room = await Client(port).send_request("POST", body={})
        invitation = Client(port, room["invite_token"], f"/v1/rooms/{room['id']}")
        members = []
        for index in range(MEMBER_COUNT):
            joined = await invitation.send_request("POST", "/members", {"name": f"Member {index}"})
            client = Client(port, joined["token"], invitation.path)
            items = (await client.send_request("GET", "/items?limit=100"))["items"]
            ratings = {item["id"]: rng.randint(1, 5) for item in rng.sample(items, RATING_COUNT)}
            await client.send_request("PUT", "/ratings", {"ratings": ratings})
            members.append(Member(client))
        await client.send_request("GET")
        return members


def compute_latencies(rooms):
    """Return the latency of each vote to each other member, or infinity if it never arrived."""
    return [
        next((end for end, received in other.updates if received >= version), np.inf) - start
        for members in rooms
        for voter in members
        for start, version in voter.writes
        for other in members
        if other is not voter
    ]


async def wait_until(condition, timeout_seconds):
    deadline = time.monotonic() + timeout_seconds
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.1)


def list_processes(server):
    return [server, *server.children(recursive=True)]


def get_cpu_seconds(server):
    return sum(sum(process.cpu_times()[:2]) for process in list_processes(server))


async def sample_memory(server, samples):
    processes = list_processes(server)
    while True:
        samples.append(sum(process.memory_info().rss for process in processes))
        await asyncio.sleep(0.5)


async def measure_rooms(port, server, options):
    rng, semaphore, memory = random.Random(14), asyncio.Semaphore(SETUP_CONCURRENCY), []
    async with asyncio.timeout(TIMEOUT_SECONDS), asyncio.TaskGroup() as group:
        sampler = group.create_task(sample_memory(server, memory))
        rooms = await asyncio.gather(
            *(create_room(port, rng, semaphore) for _ in range(options.rooms))
        )
        members, streams = [member for room in rooms for member in room], []
        for member in members:
            streams.append(group.create_task(member.follow_events()))
            await asyncio.sleep(0.005)
        await wait_until(lambda: all(member.view for member in members), TIMEOUT_SECONDS)

        cpu_seconds = get_cpu_seconds(server)
        await asyncio.gather(
            *(member.send_votes(rng, options.seconds, options.votes) for member in members)
        )
        await wait_until(lambda: max(compute_latencies(rooms)) < np.inf, DRAIN_TIMEOUT_SECONDS)
        cpu_seconds, latencies = get_cpu_seconds(server) - cpu_seconds, compute_latencies(rooms)
        for stream in streams:
            stream.cancel()
        lost_count = sum([await member.count_lost_votes() for member in members])
        sampler.cancel()

    vote_count = len(members) * options.votes
    median, percentile_95 = np.percentile(latencies, [50, 95], method="higher")
    note = (
        f"median {median * 1e3:.0f} ms; {vote_count:,} votes in {options.seconds} s, "
        f"{lost_count} lost; {cpu_seconds / vote_count * 1e3:.1f} ms of server CPU a vote; "
        f"peak RSS {format_megabytes(max(memory))}"
    )
    workload = f"A vote reaches the others, 95th percentile, {options.rooms} rooms of 5"
    return Measurement(workload, percentile_95, note=note)


def run_benchmarks(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a model file; by default one is fitted to ml-latest-small")
    parser.add_argument("--database", help="a URL; by default a temporary SQLite file")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--rooms", type=int, default=200, help="at most 250")
    parser.add_argument("--votes", type=int, default=1, choices=range(1, 6), help="for each member")
    parser.add_argument("--seconds", type=int, default=30, help="over which the votes are spread")
    options = parser.parse_args(arguments)
    reserve_file_descriptors()
    with tempfile.TemporaryDirectory() as directory:
        model = options.model or Path(directory, "model.evenhand")
        if options.model is None:
            source = get_data_directory() / "ml-latest-small"
            eh.fit(source / "ratings.csv", items=source / "movies.csv").save(model)
        database = ["--database", options.database] if options.database else []
        command = [EVENHAND, "serve", model, "--workers", options.workers, *database]
        with run_server(*command) as (url, server):
            yield asyncio.run(measure_rooms(urlsplit(url).port, server, options))


if __name__ == "__main__":
    print_measurements(run_benchmarks(None))
