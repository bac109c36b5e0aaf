#!/usr/bin/env bash
# Two users let a product open issues for them on a real Gitea: from consent to a revoked grant, and back.
# It needs pubtx, gitea 1.25, curl, jq and openssl. Run it in an empty folder, and not as root, which Gitea refuses.
set -eo pipefail
trap 'kill $(jobs -p); wait' EXIT

# Start a Gitea whose access tokens last ten seconds, and which takes each refresh token once. Register the product
# as an OAuth application, and make a repository.
mkdir gitea
cat > gitea/app.ini <<'EOF'
[server]
HTTP_ADDR = 127.0.0.1
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[oauth2]
ACCESS_TOKEN_EXPIRATION_TIME = 10
INVALIDATE_REFRESH_TOKENS = true
EOF
export GITEA_WORK_DIR=$PWD/gitea
url=http://127.0.0.1:3000
gitea -c gitea/app.ini migrate > gitea.log
for user in product alice bob; do
  gitea -c gitea/app.ini admin user create --username $user --email $user@example.invalid \
    --password $user-password --must-change-password=false >> gitea.log
done
gitea -c gitea/app.ini web >> gitea.log 2>&1 &
curl -fs -o app.json --retry 60 --retry-delay 1 --retry-connrefused -u product:product-password \
  --json '{"name": "Product", "confidential_client": true, "redirect_uris": ["https://product.example/back"]}' \
  $url/api/v1/user/applications/oauth2
curl -fs -o /dev/null -u product:product-password --json '{"name": "demo"}' $url/api/v1/user/repos

# Start pubtx. Its config names no account. It has a key to encrypt secrets with, a caller that may add accounts, and
# the product's OAuth client.
client_id=$(jq -r .client_id app.json)
jq -r .client_secret app.json > client.secret
openssl rand -base64 32 > sealing.key
openssl rand -hex 32 > product.token
cat > pubtx.toml <<EOF
[ledger]
url = "sqlite://pubtx.db"

[secrets]
keys = [{ file = "sealing.key" }]

[callers.product]
token = { file = "product.token" }
manages = ["gitea"]

[providers.gitea]
profile = "gitea"
base_url = "$url"
oauth_client = { id = "$client_id", secret = { file = "client.secret" }, token_url = "/login/oauth/access_token", revoked_errors = ["unauthorized_client"] }
EOF
export PUBTX_TOKEN_FILE=product.token
pubtx serve 2> pubtx.log &

# Connect the users. `consent` plays a user's browser, and prints the address that Gitea sends it back to. `connect` is
# your product's handler there: it trades the code for a refresh token, which from then on only pubtx may use.
browse() { curl -fs -b "$1.cookies" -c "$1.cookies" "${@:2}"; }
press() { browse "$@" -o /dev/null -d "_csrf=$(awk '$6 == "_csrf" { print $7 }' "$1.cookies")"; }
back=redirect_uri=https://product.example/back

consent() {
  local asked="client_id=$client_id&$back&scope=write:issue&state=$RANDOM"
  browse "$1" -o /dev/null $url/user/login -d "user_name=$1&password=$1-password"
  browse "$1" -o /dev/null "$url/login/oauth/authorize?response_type=code&$asked"
  press "$1" $url/login/oauth/grant -d "$asked&granted=true" -w '%{redirect_url}'
}

connect() {
  curl -fs -u "$client_id:$(cat client.secret)" $url/login/oauth/access_token \
    -d "grant_type=authorization_code&$back&${2#*\?}" |
    jq -r .refresh_token | pubtx accounts put "gitea/$1" --id "$1" --resume-held
}

connect alice "$(consent alice)"
connect bob "$(consent bob)"

# All three posts are VERIFIED. Alice's access token expires in between, so pubtx refreshes it.
post() {
  pubtx publish "gitea/$1" issue --intent "$1-$2" --param owner=product --param repo=demo \
    --payload "{\"title\": \"$2\", \"body\": \"Published by pubtx\"}"
}
post alice first
sleep 11
post alice second
post bob first

# Bob revokes the grant in his Gitea settings. His next post is held, with exit code 3.
press bob "$url$(browse bob $url/user/settings/applications | grep -o '/user/[a-z0-9/]*/revoke/[0-9]*')"
post bob second || [ $? = 3 ]
pubtx accounts list gitea --needs-credential

# Bob consents again. `--resume-held` lets his held post go on, and repeating its intent waits for the outcome.
connect bob "$(consent bob)"
post bob second
curl -fs $url/api/v1/repos/product/demo/issues | jq -c 'map("\(.user.login): \(.title)") | sort'
