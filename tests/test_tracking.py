import pytest
from alembic import op

from protoadapt.evaluation.tracking import tracker


def test_a_store_whose_making_was_interrupted_is_made_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    create_table = op.create_table

    def interrupted(*arguments, **options):
        create_table(*arguments, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(op, "create_table", interrupted)
        with tracker():
            pass
    assert not (tmp_path / "mlflow.db").exists()
    with tracker() as mlflow:
        assert mlflow.open_run("key", "name").info.run_id == mlflow.open_run("key", "name").info.run_id
