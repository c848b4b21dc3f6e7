"""OpenAI's and Prometheus's own clients."""

import array

import openai
import pytest
from prometheus_client.parser import text_string_to_metric_families
from serving import data_url, encode, picture, serving, until

PICTURES = [picture(112, 112, 1), picture(140, 112, 2)]


def client_of(server, key="sesame"):
    direct = openai.DefaultHttpxClient(trust_env=False)  # past any proxy
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=key, max_retries=0, http_client=direct)


@pytest.fixture(scope="module")
def server():
    with serving("--api-key", "sesame", "--max-memory", "64") as started:
        yield started


@pytest.mark.parametrize("options", [{}, {"encoding_format": "float", "dimensions": 4096, "user": "someone"}])
def test_openai_gets_the_command_lines_values(server, options):
    client = client_of(server)
    model = client.models.list().data[0].id
    answer = client.embeddings.create(model=model, input=[data_url(file) for file in PICTURES], **options)
    found = [array.array("f", item.embedding).tobytes() for item in answer.data]
    assert found == [encode(file, "--pool", "mean", "--normalize") for file in PICTURES]
    assert ([item.index for item in answer.data], answer.usage.total_tokens, answer.model) == ([0, 1], 36, model)


def test_openai_raises_its_own_errors(server):
    with pytest.raises(openai.BadRequestError, match="embeds images"):
        client_of(server).embeddings.create(model="any", input="a cat")
    with pytest.raises(openai.AuthenticationError):
        client_of(server, "wrong").embeddings.create(model="any", input=data_url(PICTURES[0]))


@pytest.mark.parametrize("megabytes", [9, 90])
def test_a_client_that_is_still_sending_learns_why_it_was_refused(server, megabytes):
    with pytest.raises(openai.APIStatusError, match="past this server's limit"):
        client_of(server).embeddings.create(model="any", input="x" * (megabytes * 10**6))


def test_prometheus_reads_the_metrics():
    with serving() as server:
        assert server.post("/v1/embeddings", {"input": data_url(PICTURES[0])})[0] == 200
        assert server.post('/"odd"', {})[0] == 404
        until(lambda: server.metric('requests_total{route="other",code="404"}') and not server.metric("held_bytes"))
        families = {family.name: family for family in text_string_to_metric_families(server.get("/metrics"))}
    assert {family.type for family in families.values()} == {"counter", "gauge", "histogram"}
    assert families["glmvis_tokens"].samples[0].value == 16
    assert families["glmvis_queue_depth"].samples[0].value == 0
    durations = [
        s for s in families["glmvis_request_duration_seconds"].samples if s.labels["route"] == "/v1/embeddings"
    ]
    *buckets, seconds, count = (sample.value for sample in durations)
    assert buckets == sorted(buckets) and buckets[-1] == count == 1 and seconds > 0
