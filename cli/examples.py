"""What each command's --help ends with."""

EXAMPLES = {
    "demo": ["demo"],
    "dev": ["dev", "dev --nodes 1 --port 8400"],
    "serve": [
        "serve --id n1 --peers n1=127.0.0.1:7421 --data-dir data/n1 \\\n"
        "      --grpc 127.0.0.1:7401 --http 127.0.0.1:7411 --no-auth"
    ],
    "publish": [
        "publish shop/prod db.host=10.0.0.5 db.pool:=20 -m 'new database'",
        "publish shop/prod -f app.yaml --replace --dry-run",
        "publish shop/prod --format json < app.json",
    ],
    "get": ["get shop/prod", "get shop/prod --version 3 --format yaml > app.yaml"],
    "watch": ["watch shop/prod", "watch shop/prod --after 0 --prefix db. --json"],
    "mirror": ["mirror shop/prod app.yaml --exec 'systemctl reload shop'"],
    "history": ["history shop/prod --limit 5"],
    "diff": ["diff shop/prod", "diff shop/prod 3 5", "diff shop/staging shop/prod"],
    "rollback": ["rollback shop/prod 3 -m 'undo the new database'"],
    "list": ["list", "list shop/ --documents --limit 20 --after shop/prod"],
    "send": ["send deploys 'shop is live' --mention bob", "send deploys psst --to bob"],
    "listen": ["listen deploys --ack", "listen --json"],
    "who": ["who deploys"],
    "status": ["status --endpoints node1:7401,node2:7402", "status --wait 60"],
    "settings": ["settings", "settings version-retain=500 room-retain-bytes=64MiB"],
    "transfer-leader": ["transfer-leader n2"],
    "backup": ["backup monday.backup", "backup - --stale | gzip > last.backup.gz"],
    "restore": ["restore monday.backup --data-dir data/n1"],
    "bench": ["bench --watchers 500"],
    "token create": ["token create deploy-bot --grant 'write:shop/*' --expires 30d"],
    "token list": ["token list --json"],
    "token revoke": ["token revoke 3f9a0c1e5b7d2468"],
}


def epilog(command: str) -> str:
    # \b keeps the lines of its paragraph from being joined.
    return "\n".join(["\b", "Examples:", *(f"  raftcast {each}" for each in EXAMPLES[command])])
