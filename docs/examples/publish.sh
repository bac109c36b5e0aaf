#!/usr/bin/env bash
# Publishes one post with grpcurl and jq: publish.sh INTENT_ID BOARD TEXT
# After any error, run it again with the same intent id.
set -euo pipefail
transaction=$(
  jq -n --arg id "${1:?INTENT_ID}" --arg board "${2:?BOARD}" --arg text "${3:?TEXT}" '{
    publish_intent_id: $id, provider: "listed", target_account: "alice", operation: "post",
    params: {board: $board}, payload: ({text: $text} | tojson), wait: "60s"
  }' | grpcurl -plaintext -H "authorization: Bearer ${PUBTX_TOKEN:-}" -d @ \
    "${PUBTX_SERVER:-127.0.0.1:50051}" pubtx.v1.PublishService/Publish | jq .transaction
)
field() { jq -r ".$1" <<<"$transaction"; }

case $(field outcome) in
OUTCOME_PUBLISHED) echo "published: $(field providerResourceId)" ;;
OUTCOME_NOT_PUBLISHED) echo "not_published: $(field summary)" && exit 4 ;;
# The others may be published, now or later, so they must not be replaced by a new intent.
OUTCOME_HELD) echo "held: $(field summary)" && exit 3 ;;
OUTCOME_WORKING) echo "working: $(field summary)" && exit 5 ;;
OUTCOME_WITHDRAWN) echo "withdrawn: $(field summary)" && exit 7 ;;
*) echo "unconfirmed: $(field summary)" && exit 7 ;;
esac
