"""`fairrelease serve`, `deploy` and `automate`."""

import os
from pathlib import Path

from fairrelease.cli.display import say
from fairrelease.cli.prefect_session import configure_prefect, require_server
from fairrelease.config import Config, load_config
from fairrelease.locations import is_url


def serve_config(path: Path, name: str | None) -> None:
    config = _connect(path)
    from fairrelease.deployments.scheduling import RUN_ENVIRONMENT, serve

    os.environ.update(RUN_ENVIRONMENT)  # runs are children of this process
    _describe(config)
    serve(config, path.absolute(), name or config.name)


def deploy_config(
    path: Path, name: str | None, pool: str, train_pool: str | None, worker_config: str | None
) -> None:
    config = _connect(path)
    from fairrelease.deployments.scheduling import deploy

    name = name or config.name
    deploy(config, worker_config or str(path.absolute()), name, pool, train_pool)
    say(f"Deployed release/{name}. To run it now: prefect deployment run release/{name}")
    _describe(config)
    if train_pool and not is_url(config.workspace):
        say(f"Both pools must see {config.workspace}; on separate machines, put it on S3.")


def automate_config(path: Path, name: str | None) -> None:
    config = _connect(path)
    from fairrelease.deployments.automations import install_automations

    say("\n".join(install_automations(name or config.name, config.notify)))


def _connect(path: Path) -> Config:
    config = load_config(path)
    configure_prefect()
    require_server(lasting=True)
    return config


def _describe(config: Config) -> None:
    if when := config.schedule:
        say(f"It runs at {when.cron!r} ({when.timezone}), and on demand.")
    else:
        say("The config has no `schedule`, so it runs only on demand.")
    if privacy := config.privacy:
        say(
            f"Each changed source spends an epsilon of {privacy.epsilon:g}, and runs are blocked "
            f"once `privacy.budget`, which is {privacy.budget:g}, is used up."
        )
    if not config.notify:
        say("The config has no `notify`, so nobody will be told of a blocked or failed run.")
