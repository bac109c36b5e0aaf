# shellcheck shell=bash
# Installs, configures and starts each provider and peer. run.sh sources it, and gives it `start`, `await`, the
# folders and the ports; each start_PEER describes itself in `setup`.
# shellcheck disable=SC2034,SC2154

nodejs=24.16.0 # Restate's SDK fails on Node.js 20
restate_server=1.8.1
restate_sdk=1.17.2
dbos_sdk=5.3.0
graphile_worker=0.18.0
temporal_cli=1.7.0
temporal_sdk=1.28.0

request() { curl -fsS --noproxy '*' --max-time 5 "$@"; }

start_worker() {
  start worker node "$peer.mjs"
  await grep -qx ready worker.log
}

npm_install() { # NAME@VERSION...
  [[ $(cat "$home/installed" 2>/dev/null) == "$*" ]] && return
  npm install --prefix "$home" --ignore-scripts --no-audit --no-fund \
    --no-update-notifier --save-exact "$@" >&2
  echo "$*" >"$home/installed"
}

conda_install() { # NAME VERSION: puts its programs first on PATH
  local dir=$PREFIX/$1-$2
  [[ -d $dir/bin ]] || micromamba create -q -y -p "$dir" --override-channels -c conda-forge "$1=$2" >&2
  PATH=$dir/bin:$PATH
}

start_nginx() {
  local nginx body
  nginx=$(command -v nginx) || nginx=$PREFIX/nginx/usr/sbin/nginx
  if [[ ! -x $nginx ]]; then # the program of Debian's nginx-light; unpacked, so no service
    apt-get download nginx >&2
    dpkg -x nginx_*.deb "$PREFIX/nginx"
  fi
  # shellcheck disable=SC2016 # $post is nginx's
  body=$(node --input-type=module -e \
    'import { makePost } from "./job.mjs"; console.log(JSON.stringify({ id: "$post", author: "alice", ...makePost("fixed") }))')
  cat >nginx.conf <<CONF
daemon off;
master_process off;
pid nginx.pid;
events { worker_connections 1000; }
http {
  access_log off;
  client_body_temp_path temp;
  proxy_temp_path temp;
  fastcgi_temp_path temp;
  uwsgi_temp_path temp;
  scgi_temp_path temp;
  keepalive_requests 10000000;
  default_type application/json;
  server {
    listen 127.0.0.1:$PROVIDER_PORT;
    location = /posts { set \$post \$request_id; return 201 '$body'; }
    location ~ ^/posts/(?<post>[0-9a-f]+)\$ { return 200 '$body'; }
  }
}
CONF
  start provider "$nginx" -p "$work" -c nginx.conf -e stderr
  await request "http://127.0.0.1:$PROVIDER_PORT/posts/1"
}

start_counting_provider() {
  start provider node provider.mjs
  await request "http://127.0.0.1:$PROVIDER_PORT/stats"
}

start_restate() {
  npm_install "@restatedev/restate-server@$restate_server" "@restatedev/restate-sdk@$restate_sdk"
  local tuning=
  [[ $TUNED == off ]] || tuning="default-num-partitions = $PARTITIONS
worker.storage.rocksdb-disable-statistics = true
log-server.rocksdb-disable-statistics = true"
  cat >restate.toml <<CONF
disable-telemetry = true
node-name = "baseline"
listen-mode = "tcp"
bind-ip = "127.0.0.1"
advertised-host = "127.0.0.1"
bind-port = $internal_port
$tuning
[admin]
bind-address = "127.0.0.1:$admin_port"
disable-web-ui = true
[ingress]
bind-address = "127.0.0.1:$PEER_PORT"
CONF
  start server "$home/node_modules/@restatedev/restate-server-linux-$(node -p process.arch)/bin/restate-server" \
    --no-logo --config-file restate.toml
  await request "http://127.0.0.1:$admin_port/health"
  RESTATE_LOGGING=WARN start_worker
  await request "http://127.0.0.1:$admin_port/deployments" \
    -H 'content-type: application/json' -d "{\"uri\":\"http://127.0.0.1:$WORKER_PORT\"}"
  await request "http://127.0.0.1:$PEER_PORT/restate/health"
  setup="restate-server $restate_server, sdk $restate_sdk"
  [[ $TUNED == off ]] || setup+=", partitions $PARTITIONS"
}

start_postgres() {
  local bin=${PG_BIN:-$(pg_config --bindir)} as_owner=()
  mkdir pg
  if ((EUID == 0)); then # PostgreSQL does not run as root
    chown postgres: pg
    as_owner=(setpriv --reuid postgres --regid postgres --init-groups)
  fi
  "${as_owner[@]}" "$bin/initdb" -D pg -U postgres -A trust -E UTF8 >initdb.log 2>&1
  start postgres "${as_owner[@]}" "$bin/postgres" -D pg -h 127.0.0.1 -p "$internal_port" -k ''
  await "$bin/pg_isready" -h 127.0.0.1 -p "$internal_port" -U postgres
  postgres=$("$bin/postgres" --version)
}

start_dbos() {
  npm_install "@dbos-inc/dbos-sdk@$dbos_sdk"
  start_postgres
  DATABASE_URL="postgresql://postgres@127.0.0.1:$internal_port/baseline" start_worker
  setup="dbos-sdk $dbos_sdk, $postgres"
  [[ $TUNED == off ]] || setup+=", pool $POOL_SIZE"
}

start_graphile() {
  npm_install "graphile-worker@$graphile_worker"
  start_postgres
  DATABASE_URL="postgresql://postgres@127.0.0.1:$internal_port/postgres" start_worker
  setup="graphile-worker $graphile_worker, $postgres"
  [[ $TUNED == off ]] || setup+=", pool $POOL_SIZE"
}

start_pubtx() { # [LEDGER_URL]
  local compare='{ sent = "/title", read = "/title" }, { sent = "/body", read = "/body" }'
  [[ $mode != publication* ]] || compare+=', { sent = "/uploads", read = "/uploads" }'
  cat >board.toml <<CONF
provenance = { source = "provider.mjs", checked = "$(date -d yesterday +%F)", valid_for = "30d" }
auth = { header = "Authorization", value = "Bearer {secret}" }
[operations.post]
create = { method = "POST", path = "/posts", timeout = "10s", settle = "1s", id = "/id", rules = [] }
read_back = { path = "/posts/{id}", account = "/author", compare = [$compare] }
CONF
  # nginx answers with a fixed body, so it can carry no marker.
  [[ $mode == speed ]] || cat >>board.toml <<CONF
marker = { field = "/client_ref" }
lookup = { path = "/posts?client_ref={key}", items = "/items", max_pages = 1, lag = "0s" }
CONF
  [[ $mode != publication* ]] || cat >>board.toml <<CONF
[operations.upload]
marker = { read = "/client_ref" }
lookup = { path = "/uploads?client_ref={key}", items = "/items", max_pages = 1, lag = "0s" }
read_back = { path = "/uploads/{id}", account = "/author", files.content = { sha256 = "/sha256" } }
[operations.upload.create]
method = "POST"
path = "/uploads?name={file.content.name}&client_ref={key}"
encoding = "raw"
files = ["content"]
timeout = "10s"
settle = "1s"
id = "/id"
CONF
  cat >pubtx.toml <<CONF
server = { listen = "127.0.0.1:$PEER_PORT" }
ledger = { url = "${1:-sqlite://$work/pubtx.db}" }
[providers.board]
profile = "board.toml"
base_url = "http://127.0.0.1:$PROVIDER_PORT"
owner = "benchmark"
accounts.alice = { id = "alice", secret = { env = "BOARD_TOKEN" } }
budget = { max_sends = 3, max_reads = 30, deadline = "15m", initial_backoff = "500ms", max_backoff = "1m" }
CONF
  [[ $mode != publication* ]] || printf '[files]\nurl = "file://files"\n' >>pubtx.toml
  BOARD_TOKEN=benchmark-token start server "$PUBTX_BIN" serve --config pubtx.toml
  await bash -c ": </dev/tcp/127.0.0.1/$PEER_PORT"
  setup="pubtx, ${postgres:-SQLite}"
}

start_pubtx-postgres() {
  start_postgres
  start_pubtx "postgres://postgres@127.0.0.1:$internal_port/postgres"
}

start_temporal() {
  npm_install @temporalio/{client,worker,workflow}"@$temporal_sdk"
  conda_install temporalio-cli "$temporal_cli"
  local pragma pragmas=()
  for pragma in ${SQLITE_PRAGMAS:-}; do pragmas+=(--sqlite-pragma "$pragma"); done
  start server temporal server start-dev --headless --ip 127.0.0.1 --port "$PEER_PORT" \
    --db-filename temporal.db "${pragmas[@]}" --disable-config-file --disable-config-env \
    --dynamic-config-value frontend.enableServerVersionCheck=false
  await temporal operator cluster health --address "127.0.0.1:$PEER_PORT" --disable-config-file
  start_worker
  setup="temporalio-cli $temporal_cli, sdk $temporal_sdk, SQLite ${SQLITE_PRAGMAS:-defaults}"
}

start_loop() {
  start_worker
  setup="no durability"
}
