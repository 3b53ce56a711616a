import pytest

from tests.field.storm import storm


@pytest.mark.usefixtures("mosquitto")
@pytest.mark.parametrize("transport", ["http", "mqtt"])
def test_nothing_is_lost_duplicated_or_altered_in_a_storm(transport, toy_pack, tmp_path):
    counts = storm(tmp_path, toy_pack, transport, captures=60, faults=4, seed=1)
    assert (counts["lost"], counts["duplicated"], counts["altered"]) == (0, 0, 0)
    assert min(counts["device kills"], counts["hub kills"], counts["link cuts"], counts["bytes damaged"]) > 0
    assert counts.get("broker kills", 0) == (transport == "mqtt")
    assert counts["faults in flight"] >= 2
