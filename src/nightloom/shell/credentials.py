"""Where credentials usually lie."""

import os
import pwd
from collections.abc import Iterator
from pathlib import Path

PACKAGE_SETTINGS = (
    ".cargo/config",
    ".cargo/config.toml",
    ".condarc",
    ".config/go/env",
    ".config/pip/pip.conf",
    ".config/uv/uv.toml",
    ".gemrc",
    ".m2/settings.xml",
    ".npmrc",
    ".pip/pip.conf",
    ".yarnrc",
    ".yarnrc.yml",
)
"""They name mirrors, and often a login too. Commands get copies without the login."""

IN_HOME = """
    .ssh .gnupg .netrc .authinfo .git-credentials .git-credential-cache .gitconfig .password-store
    .aws .azure .boto .s3cfg .mc .oci .gsutil .kube .minikube .docker .colima .orbstack .lima
    .terraform.d .terraformrc .pulumi .vault-token .databrickscfg .dbt .snowflake .snowsql .fly
    .pgpass .pg_service.conf .my.cnf .mylogin.cnf .pypirc .cargo/credentials .cargo/credentials.toml
    .gem/credentials .bundle/config .m2/settings-security.xml .gradle/gradle.properties .nuget/NuGet
    .composer/auth.json .ivy2/.credentials .sentryclirc .kaggle .huggingface .env .envrc .secrets
    .cache/huggingface/token .cache/huggingface/stored_tokens .prefect .nightloom .hindsight
    .claude .claude.json .codex .gemini .omp .pi .mozilla .thunderbird .pki .Xauthority
    .bashrc .bash_profile .profile .zshrc .zshenv .zprofile
    .bash_history .zsh_history .python_history .psql_history .mysql_history .node_repl_history
    .config .local/share/keyrings .local/share/python_keyring .local/share/uv/credentials
    .local/share/fish .local/share/opencode
    Library/Keychains Library/Cookies
""".split()  # noqa: SIM905
ON_MACHINE = """
    /etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private /etc/krb5.keytab
    /etc/kubernetes /etc/rancher /var/lib/kubelet /var/lib/docker /var/lib/cloud
    /run/secrets /var/run/secrets /run/credentials /run/user /run/dbus
    /run/docker.sock /var/run/docker.sock /run/docker /run/containerd /run/podman
""".split()  # noqa: SIM905
NAMED_BY_VARIABLES = """
    AWS_CONFIG_FILE AWS_SHARED_CREDENTIALS_FILE AWS_WEB_IDENTITY_TOKEN_FILE
    AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE AZURE_CONFIG_DIR AZURE_FEDERATED_TOKEN_FILE
    GOOGLE_APPLICATION_CREDENTIALS CLOUDSDK_CONFIG KUBECONFIG DOCKER_CONFIG GH_CONFIG_DIR GNUPGHOME
    NETRC PGPASSFILE PREFECT_HOME PREFECT_PROFILES_PATH SSH_AUTH_SOCK XDG_CONFIG_HOME
    NPM_CONFIG_USERCONFIG
""".split()  # noqa: SIM905


def credential_paths(passed_variables: set[str]) -> Iterator[Path]:
    """A file named by a variable that the job passes on is meant to be read."""
    homes = {Path.home(), *(Path(user.pw_dir) for user in _account())}
    yield from (home / name for home in homes for name in (*IN_HOME, *PACKAGE_SETTINGS))
    yield from map(Path, ON_MACHINE)
    for name, value in os.environ.items():
        names_one = name in NAMED_BY_VARIABLES or name.endswith(
            ("_TOKEN_FILE", "_KEY_FILE", "_SECRET_FILE", "_PASSWORD_FILE")
        )
        if names_one and name not in passed_variables:
            paths = (Path(path) for path in value.split(os.pathsep) if path.startswith("/"))
            yield from (path for path in paths if path not in homes and path.parts[1:2] != ("dev",))


def _account() -> list[pwd.struct_passwd]:
    try:
        return [pwd.getpwuid(os.getuid())]
    except KeyError:
        return []
