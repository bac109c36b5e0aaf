use clap::Args;
use jiff::tz::TimeZone;
use pubtx_client::Client;
use pubtx_proto as pb;
use pubtx_words as words;

use crate::destination::{Destination, Session};
use crate::filter::{Filter, warn_of_unknown_provider};
use crate::output::{Exit, now, print_json, remark, safe, say, table};
use crate::when;

#[derive(Args)]
pub struct List {
    /// The most to show; 0 for all
    #[arg(long, default_value_t = 50)]
    limit: usize,
    /// Begin with the oldest
    #[arg(long)]
    oldest_first: bool,
    /// Show what has a time and still waits, in the order of those times
    #[arg(long, conflicts_with = "oldest_first")]
    scheduled: bool,
    /// With --scheduled: the zone to show times in, such as Europe/Berlin
    #[arg(long, value_name = "ZONE", default_value = "UTC", value_parser = when::zone)]
    timezone: TimeZone,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    destination: Destination,
}

impl List {
    pub async fn run(self) -> anyhow::Result<Exit> {
        self.destination.operate(async |client: &Session| self.show(client).await).await
    }

    async fn show(&self, client: &Client) -> anyhow::Result<Exit> {
        let mut request = pb::ListTransactionsRequest {
            filter: Some(self.filter.to_request()?),
            oldest_first: self.oldest_first,
            scheduled: self.scheduled,
            ..Default::default()
        };

        let (mut service, mut left) =
            (client.publish_service(), if self.limit == 0 { usize::MAX } else { self.limit });
        loop {
            request.page_size = left.min(1000) as i32;
            let page = service.list_transactions(request.clone()).await?.into_inner();

            if page.transactions.is_empty() {
                warn_of_unknown_provider(client, request.filter.as_ref()).await;
            }
            if self.destination.json() {
                page.transactions
                    .iter()
                    .try_for_each(|transaction| print_json("Transaction", transaction))?;
            } else if page.transactions.is_empty() && request.page_token.is_empty() {
                say!("No transaction matches.");
            } else {
                print_page(&page.transactions, self.scheduled.then_some(&self.timezone))?;
            }
            for id in &page.unreadable_transaction_ids {
                remark!("{} is left out, as its row in the ledger is damaged.", safe(id));
            }
            left = left.saturating_sub(page.transactions.len());
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                return Ok(Exit::Done);
            }
            if left == 0 {
                remark!("There are more: raise --limit, or pass --limit 0.");
                return Ok(Exit::Done);
            }
        }
    }
}

fn print_page(transactions: &[pb::Transaction], zone: Option<&TimeZone>) -> anyhow::Result<()> {
    let now = now();
    let row = |transaction: &pb::Transaction| {
        vec![
            transaction.publish_transaction_id.clone(),
            if let Some(zone) = zone {
                let time = jiff::Timestamp::from_millisecond(
                    transaction.send_after_time.as_ref().map_or(0, pb::epoch_millis),
                );
                time.unwrap_or_default().to_zoned(zone.clone()).strftime("%F %T %Z").to_string()
            } else {
                words::age(transaction, now)
            },
            format!("{}/{}", transaction.provider, transaction.target_account),
            words::state_name(transaction).into(),
            words::reason(transaction).into(),
            transaction.provider_resource_id.clone(),
            transaction.publish_intent_id.clone(),
        ]
    };
    let mut lines = table(
        &[
            "TRANSACTION",
            if zone.is_some() { "GOES OUT" } else { "AGE" },
            "ACCOUNT",
            "STATE",
            "REASON",
            "RESOURCE",
            "INTENT",
        ],
        transactions.iter().map(row),
    )
    .into_iter();
    say!("{}", lines.next().unwrap_or_default());
    for (line, transaction) in lines.zip(transactions) {
        let state = words::state_name(transaction);
        say!("{}", line.replacen(state, &Exit::of(transaction).paint(state), 1));
    }
    Ok(())
}
