//! Parses an order, masks two fields, adds one and writes it out again.

use order::Order;
use wasmill_sdk::map_json;

wasmill_sdk::handler!(|record| map_json(record, |order: Order| Ok(order.masked())));
