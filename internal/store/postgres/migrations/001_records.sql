create sequence idempotency_revisions;

-- Read these tables freely, but change them only through the proxy: it reads
-- the record column, of which most others are copies for searching.
create table idempotency_records (
    revision   bigint not null,
    version    bigint not null,
    created_at timestamptz not null,
    updated_at timestamptz not null,
    timer_at   timestamptz, -- the deadline, or the next expiry
    lookup_at  timestamptz, -- the next look-up of an unknown record
    id         text collate "C" primary key,
    namespace  text collate "C" not null,
    key        text not null,
    state      text collate "C" not null,
    cause      text collate "C" not null,
    labels     jsonb, -- ["name:value", ...]
    record     json not null, -- not jsonb, which refuses an escaped NUL
    response   bytea
) with (
    -- Every request leaves a dead pending row, which listing must step over.
    autovacuum_vacuum_scale_factor = 0.01,
    autovacuum_vacuum_threshold = 50000,
    toast_tuple_target = 4080
);

-- Responses may be encrypted, and compressing them would hold up a batch.
alter table idempotency_records alter response set storage external;

-- One run in list order for each kind of record serves every filter but the
-- key, whose hash begins the id.
create index idempotency_records_list on idempotency_records (state, cause, namespace, created_at, id);
create index idempotency_records_timers on idempotency_records (timer_at) where timer_at is not null;
create index idempotency_records_lookups on idempotency_records (lookup_at) where lookup_at is not null;

-- The same runs for each label. A GIN index would have to read and sort every
-- record of a common label for each page.
create table idempotency_labels (
    label      text collate "C",
    state      text collate "C",
    cause      text collate "C",
    namespace  text collate "C",
    created_at timestamptz,
    id         text collate "C",
    primary key (label, state, cause, namespace, created_at, id)
);

create function idempotency_index_labels() returns trigger language plpgsql as $$
declare
    one text;
begin
    for one in select jsonb_array_elements_text(old.labels) loop
        delete from idempotency_labels
        where (label, state, cause, namespace, created_at, id)
            = (one, old.state, old.cause, old.namespace, old.created_at, old.id);
    end loop;
    insert into idempotency_labels
    select jsonb_array_elements_text(new.labels), new.state, new.cause, new.namespace, new.created_at, new.id
    on conflict do nothing;
    return null;
end
$$;

create trigger labels_inserted after insert on idempotency_records for each row
    when (new.labels is not null) execute function idempotency_index_labels();
create trigger labels_updated after update on idempotency_records for each row
    when (coalesce(old.labels, new.labels) is not null) execute function idempotency_index_labels();
create trigger labels_deleted after delete on idempotency_records for each row
    when (old.labels is not null) execute function idempotency_index_labels();

create table idempotency_audit (
    at        timestamptz,
    record_id text collate "C",
    action    text collate "C",
    entry     json not null,
    primary key (at, record_id, action)
);
