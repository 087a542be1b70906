import evenhand as eh


def test_downloaded_data_set_resolves_by_name(run, mirror, tmp_path):
    assert "evenhand download ml-1m" in run("fit", "ml-1m", "-o", "m").error_line
    assert run("download", "ml-1m", "--mirror", mirror).out.strip() == str(tmp_path / "cache/ml-1m")
    assert run("fit", "ml-1m", "-o", "m").status == 0
    assert eh.load("m").recommend([2]).titles == ["Dawn (1990)"]
    assert eh.fit("ml-1m").recommend([2]).titles == ["Dawn (1990)"]
    (tmp_path / "ml-1m.zip").unlink()
    assert run("download", "ml-1m", "--mirror", mirror).status == 0


def test_corrupt_download_leaves_cache_empty(run, mirror, tmp_path):
    (tmp_path / "ml-1m.zip").write_bytes((tmp_path / "ml-1m.zip").read_bytes()[:-9])
    assert "checksum" in run("download", "ml-1m", "--mirror", mirror).error_line
    assert list((tmp_path / "cache").iterdir()) == []


def test_download_reports_missing_archive_and_unknown_name(run, mirror):
    assert "404" in run("download", "ml-100k", "--mirror", mirror).error_line
    assert "Did you mean 'ml-1m'" in run("download", "ml1m", "--mirror", mirror).error_line
