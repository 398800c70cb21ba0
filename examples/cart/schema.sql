-- Several pods may start at once.
SELECT pg_advisory_xact_lock(hashtext('cart schema'));

CREATE SCHEMA IF NOT EXISTS cart;

-- A row of this table, as JSON, is the event.
CREATE TABLE IF NOT EXISTS cart.carts (
    cart_id        text PRIMARY KEY,
    version        bigint NOT NULL DEFAULT 1,
    updated_at     timestamptz NOT NULL DEFAULT now(),
    status         text NOT NULL DEFAULT 'active',
    warehouse_id   text NOT NULL,
    user_id        text NOT NULL,
    total_cents    bigint NOT NULL,
    delivery_cents bigint NOT NULL,
    items          jsonb NOT NULL
);

CREATE TABLE IF NOT EXISTS cart.outbox (
    id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    cart_id text NOT NULL,
    state   text NOT NULL
);

-- Every change, whoever makes it, puts the whole state in the outbox in the same transaction.
CREATE OR REPLACE FUNCTION cart.announce() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO cart.outbox (cart_id, state) VALUES (new.cart_id, row_to_json(new));
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER announce AFTER INSERT OR UPDATE ON cart.carts FOR EACH ROW EXECUTE FUNCTION cart.announce();
