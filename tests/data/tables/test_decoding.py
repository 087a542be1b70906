import random

import pytest

import evenhand as eh
from evenhand.batch.prefetch import prefetch_next
from evenhand.cli import main
from evenhand.data.tables import streaming
from evenhand.data.tables.table import parse_table
from evenhand.readers.groups import has_header
from evenhand.utils.errors import EvenhandError

POLISH = "film,Paweł,Ann\nMiś,5,4\nRejs,3,2\n"
WESTERN_WORDS = "Zoë José Björn Søren François Inês Jürgen Chloé Amélie Léon Café Don’t Niño Heat"


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "film,Аня,Борис\nСолярис,5,4\nСталкер,3,5\n"),
        ("koi8_r", "film,Аня,Борис\nСолярис,5,4\nСталкер,3,1\n"),
        ("mac_roman", "film,Zoë,José\nAmélie,5,4\nLéon,3,5\n"),
        ("cp932", "film,太郎,花子\n七人の侍,5,4\nとなりのトトロ,3,5\n"),
        ("cp1252", "group,member\n" + "".join(f"été{row},1\n" for row in range(200))),
        ("cp1252", "film,Ann,Ben\nDon’t,5,4\n"),
        ("cp1252", "film,Ann,Ben\n" + "Heat,5,4\n" * 40_000 + "Café,1,2\n"),
    ],
    ids=lambda value: value[:9],
)
def test_code_page_is_guessed_and_named(encoding, text):
    table = parse_table(text.encode(encoding), "t")
    assert [table.header, *table.frame.rows()] == [tuple(row.split(",")) for row in text.split()]
    assert f"guessed: {encoding}." in table.notes[0]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_short_western_files_are_decoded_correctly(encoding):
    generator = random.Random(0)
    for _ in range(200):
        words = generator.sample(WESTERN_WORDS.split(), generator.randint(2, 6))
        text = "film,Ann\n" + "".join(f"{word},4\n" for word in words)
        assert parse_table(text.encode(encoding), "t").get_column(0).to_list() == words


@pytest.mark.parametrize("encoding", ["cp1250", "utf-8", "utf-8-sig", "utf-16"])
def test_use_encoding_overrides_the_guess_but_not_unicode(encoding):
    with eh.use_encoding("cp1250") as notes:
        table = parse_table(POLISH.encode(encoding), "t")
    assert (table.header[1], table.notes, notes) == ("Paweł", (), [])
    assert parse_table(POLISH.encode("cp1250"), "t").notes


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("klingon", "Unknown encoding"), ("zip", "Unknown encoding"), ("utf-8", "in the encoding")],
)
def test_unusable_encoding_is_an_error(encoding, message):
    with pytest.raises(EvenhandError, match=message), eh.use_encoding(encoding):
        parse_table(POLISH.encode("cp1250"), "t")


def test_streamed_blocks_share_the_requested_encoding(saved, monkeypatch):
    monkeypatch.setattr(streaming, "BLOCK_BYTES", 500)
    labels = ["a"] * 400 + ["Miś", "Łódź"] * 200
    path = saved(("group,member\n" + "".join(f"{label},1\n" for label in labels)).encode("cp1250"))
    with eh.use_encoding("cp1250"):
        blocks = prefetch_next(streaming.iter_table_blocks(path, has_header))
        assert [label for table, _ in blocks for label in table.get_column(0)] == labels


def test_cli_reports_each_guess_once(saved, capsys):
    scores = saved("film,José\n1,5\n2,3\n".encode("cp1252"))
    items = saved("id,title\n1,Amélie\n2,Léon\n".encode("cp1252"), "items.csv")
    assert main(["pick", str(scores), "--items", str(items), "-k", "1"]) == 0
    errors = capsys.readouterr().err
    assert [errors.count(f"{path} is not UTF-8") for path in (scores, items)] == [1, 1]


def test_cli_encoding_option(saved, capsys):
    path = str(saved(POLISH.encode("cp1250")))
    assert main(["pick", "--encoding", "cp1250", "-k", "1", "--", path]) == 0
    output, errors = capsys.readouterr()
    assert "Miś" in output
    assert "guessed" not in errors


@pytest.mark.parametrize(
    "command", ["pick", "fit", "recommend", "batch", "match", "evaluate", "groups", "reproduce"]
)
def test_encoding_option_is_in_help(command, capsys):
    assert main([command, "--help"]) == 0
    assert "--encoding" in capsys.readouterr().out
