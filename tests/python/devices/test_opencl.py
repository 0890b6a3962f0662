"""OpenCL as other drivers have it: without double precision, and with groups of many threads."""

from snippets import run_script

TRAINING = """
    import plait
    from plait import nn
    from plait.nn import functional as F

    def train(device):
        plait.manual_seed(0)
        layers = [nn.Conv1d(4, 8, 3), nn.BatchNorm1d(8), nn.MaxPool1d(2), nn.LayerNorm(8)]
        model = nn.Sequential(*layers).to(device)
        optimizer = plait.optim.Adam(model.parameters(), eps=0.1)
        x = plait.rand(70, 4, 18, device=device) + plait.randn(18, device=device).erfc()
        x += plait.arange(0.0, 9, 0.5, device=device).cumsum(0) / 50
        y = model(x)
        y = F.scaled_dot_product_attention(y, y, y, is_causal=True).mean(1)
        F.cross_entropy(y, plait.randint(8, (70,), device=device)).backward()
        optimizer.step()
        return y.detach(), model.state_dict()

    results = map(train, ["opencl", "cpu"])
    plait.testing.assert_close(*results, rtol=1e-4, atol=1e-5, check_device=False)
    try:
        plait.ones(2).double().opencl() + 1
    except NotImplementedError as error:
        print(error)
"""


def test_a_model_trains_on_groups_of_threads_that_have_no_doubles(monkeypatch):
    monkeypatch.setenv("PLAIT_OPENCL_DOUBLES", "0")
    monkeypatch.setenv("PLAIT_OPENCL_LANES", "8")
    assert run_script(TRAINING).endswith("without double precision, but got float64")


def test_groups_that_run_at_once_keep_their_local_memory_apart(monkeypatch):
    monkeypatch.setenv("PLAIT_OPENCL_LANES", "8")
    monkeypatch.delenv("POCL_DEVICES", raising=False)
    script = """
        import plait
        from plait.nn import functional as F

        x = plait.randn(200_000, 8) + plait.arange(200_000.0)[:, None] % 50
        for _ in range(10):
            found = F.layer_norm(x.opencl(), [8]).cpu()
            plait.testing.assert_close(found, F.layer_norm(x, [8]), rtol=0, atol=1e-3)
        print("alike")
    """
    assert run_script(script) == "alike"
