from concurrent.futures import ThreadPoolExecutor

from meterwatch.core.files import replacing, write_text


def test_two_threads_can_replace_one_file_at_once(tmp_path):
    path = tmp_path / "answer.txt"
    with replacing(path) as scratch, ThreadPoolExecutor(1) as pool:
        scratch.write_text("slow")
        pool.submit(write_text, path, "quick").result()
        assert path.read_text() == "quick"
    assert path.read_text() == "slow"
    assert list(tmp_path.iterdir()) == [path]
