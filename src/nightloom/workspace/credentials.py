"""Credentials for remotes, which live in this process and reach git only by its environment."""

from urllib.parse import unquote, urlsplit

# Forges also accept a token in the place of the user's name.
_SHORTEST_TOKEN = 20
_HELPER = (
    "!f() { printf 'username=%s\\npassword=%s\\n' "
    '"$NIGHTLOOM_GIT_USER" "$NIGHTLOOM_GIT_PASSWORD"; }; f'
)

_logins: dict[str, tuple[str, str]] = {}
_secrets: set[str] = set()


def remember_credentials(url: str, user: str, password: str) -> None:
    _logins[_key(url)] = (user, password)
    if len(user) >= _SHORTEST_TOKEN and password in ("", "x-oauth-basic"):
        _secrets.add(user)
    elif password:
        _secrets.add(password)


def remembered_secrets() -> list[str]:
    return sorted(_secrets)


def take_credentials(url: str) -> str:
    """Remember the credentials in a URL, and return it without them."""
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    if not login:
        return url
    user, _, password = login.partition(":")
    if password:
        _secrets.add(password)
    if parts.scheme not in ("http", "https"):
        return parts._replace(netloc=f"{user}@{host}").geturl()
    remember_credentials(url, unquote(user), unquote(password))
    return parts._replace(netloc=host).geturl()


def login_for(url: str) -> tuple[list[str], dict[str, str]]:
    """The git settings and the variables that log in to `url`."""
    if not url.lower().startswith("http") or not (login := _logins.get(_key(url))):
        return [], {}
    user, password = login
    scope = f"credential.{_server(url)}"
    if not password and user not in _secrets:
        return [f"{scope}.username={user}"], {}
    # The empty helper drops the user's own, which would save the token.
    settings = [f"{scope}.helper=", f"{scope}.helper={_HELPER}"]
    return settings, {"NIGHTLOOM_GIT_USER": user, "NIGHTLOOM_GIT_PASSWORD": password}


def _server(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}"


def _key(url: str) -> str:
    return _server(url) + urlsplit(url).path.rstrip("/").removesuffix(".git").lower()
