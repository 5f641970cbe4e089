--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: api_keys; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.api_keys (
    name text NOT NULL,
    secret_hash text NOT NULL,
    definition text NOT NULL,
    id text DEFAULT ''::text NOT NULL,
    expires_at bigint DEFAULT 0 NOT NULL,
    previous_secrets text DEFAULT ''::text NOT NULL,
    sas_keys text DEFAULT ''::text NOT NULL
);


--
-- Name: application_sessions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.application_sessions (
    id text NOT NULL,
    key_name text NOT NULL,
    key_id text NOT NULL,
    client_id_hash text NOT NULL,
    holder text NOT NULL,
    state text NOT NULL,
    subscriptions text NOT NULL
);


--
-- Name: calls; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.calls (
    id text NOT NULL COLLATE pg_catalog."C",
    device text NOT NULL COLLATE pg_catalog."C",
    created_at bigint NOT NULL,
    key_name text NOT NULL COLLATE pg_catalog."C",
    idempotency_key text NOT NULL COLLATE pg_catalog."C",
    in_outbox boolean NOT NULL,
    sender text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL,
    wire_id text NOT NULL COLLATE pg_catalog."C",
    due_at bigint NOT NULL,
    details text NOT NULL,
    additional_info bytea,
    reply bytea,
    params bytea,
    key_id text DEFAULT ''::text NOT NULL,
    not_before bigint DEFAULT 0 NOT NULL,
    replace_key text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    job text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    subject text DEFAULT ''::text NOT NULL
);


--
-- Name: changes; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.changes (
    version bigint NOT NULL,
    made_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    origin text NOT NULL,
    subject text NOT NULL,
    device_before text NOT NULL,
    device_after text NOT NULL,
    import_id bigint DEFAULT 0 NOT NULL
);


--
-- Name: connected_sub_devices; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.connected_sub_devices (
    device text NOT NULL,
    gateway text NOT NULL
);


--
-- Name: deleted_devices; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.deleted_devices (
    id text NOT NULL,
    deleted_at bigint DEFAULT 0 NOT NULL,
    deletion_number bigint DEFAULT 0 NOT NULL
);


--
-- Name: deleted_id_filter; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.deleted_id_filter (
    block bigint NOT NULL,
    bits bigint NOT NULL,
    deleted_at bigint NOT NULL
);


--
-- Name: device_history; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.device_history (
    share text NOT NULL,
    entry_time bigint NOT NULL,
    id bigint NOT NULL,
    device text NOT NULL,
    is_presence boolean NOT NULL,
    size bigint NOT NULL,
    details text NOT NULL
);


--
-- Name: device_history_shares; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.device_history_shares (
    share text NOT NULL,
    size bigint NOT NULL
);


--
-- Name: device_imports; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.device_imports (
    id bigint NOT NULL,
    state text NOT NULL,
    owner text NOT NULL,
    expires_at bigint NOT NULL
);


--
-- Name: device_labels; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.device_labels (
    name text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL COLLATE pg_catalog."C",
    device text NOT NULL COLLATE pg_catalog."C",
    added_in bigint DEFAULT 0 NOT NULL
);


--
-- Name: device_last_seen; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.device_last_seen (
    device text NOT NULL,
    last_seen_at bigint NOT NULL,
    direct_only boolean NOT NULL,
    last_active_at bigint DEFAULT 0 NOT NULL
);


--
-- Name: device_sessions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.device_sessions (
    device text NOT NULL,
    client_id_hash text NOT NULL,
    device_uuid text NOT NULL,
    generation bigint NOT NULL,
    expires_at bigint NOT NULL,
    subscriptions text NOT NULL
);


--
-- Name: last_import; Type: VIEW; Schema: public; Owner: -
--

CREATE VIEW public.last_import AS
 SELECT COALESCE(max(device_imports.id), (0)::bigint) AS id
   FROM public.device_imports
  WHERE (device_imports.state <> 'staging'::text);


--
-- Name: stored_devices; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.stored_devices (
    id text NOT NULL COLLATE pg_catalog."C",
    token_hash text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    profile text NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C",
    labels text NOT NULL,
    max_in_flight bigint NOT NULL,
    gateway boolean NOT NULL,
    via text NOT NULL COLLATE pg_catalog."C",
    uuid text NOT NULL COLLATE pg_catalog."C",
    username text NOT NULL,
    client_id text NOT NULL,
    search_text text NOT NULL,
    added_in bigint DEFAULT 0 NOT NULL,
    removed_in bigint DEFAULT 0 NOT NULL,
    previous_tokens text DEFAULT ''::text NOT NULL,
    sas_keys text DEFAULT ''::text NOT NULL,
    disabled boolean DEFAULT false NOT NULL
);


--
-- Name: devices; Type: VIEW; Schema: public; Owner: -
--

CREATE VIEW public.devices AS
 SELECT stored_devices.id,
    stored_devices.token_hash,
    stored_devices.name,
    stored_devices.profile,
    stored_devices.topic,
    stored_devices.labels,
    stored_devices.max_in_flight,
    stored_devices.gateway,
    stored_devices.via,
    stored_devices.uuid,
    stored_devices.username,
    stored_devices.client_id,
    stored_devices.search_text,
    stored_devices.added_in,
    stored_devices.removed_in,
    stored_devices.previous_tokens,
    stored_devices.sas_keys,
    stored_devices.disabled
   FROM public.stored_devices
  WHERE (((stored_devices.added_in + 0) <= ( SELECT last_import.id
           FROM public.last_import)) AND (((stored_devices.removed_in + 0) = 0) OR ((stored_devices.removed_in + 0) > ( SELECT last_import.id
           FROM public.last_import))));


--
-- Name: endpoints; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.endpoints (
    id text NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    definition text NOT NULL,
    ciphertext text NOT NULL
);


--
-- Name: event_log; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.event_log (
    "position" bigint NOT NULL,
    size bigint NOT NULL,
    event_time bigint NOT NULL,
    key_name text NOT NULL,
    type text NOT NULL,
    device text NOT NULL,
    payload bytea
);


--
-- Name: event_log_shares; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.event_log_shares (
    key_name text NOT NULL,
    size bigint NOT NULL,
    deleted_through bigint NOT NULL
);


--
-- Name: event_log_state; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.event_log_state (
    id bigint NOT NULL,
    head bigint NOT NULL,
    deleted_through bigint NOT NULL,
    size bigint NOT NULL
);


--
-- Name: goose_db_version; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.goose_db_version (
    id integer NOT NULL,
    version_id bigint NOT NULL,
    is_applied boolean NOT NULL,
    tstamp timestamp without time zone DEFAULT now() NOT NULL
);


--
-- Name: goose_db_version_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.goose_db_version ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.goose_db_version_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: imported_changes; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.imported_changes (
    import_id bigint NOT NULL,
    device text NOT NULL COLLATE pg_catalog."C",
    device_before text NOT NULL,
    device_after text NOT NULL
);


--
-- Name: job_pages; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.job_pages (
    job text NOT NULL,
    page_index bigint NOT NULL,
    first_device text NOT NULL COLLATE pg_catalog."C",
    devices text NOT NULL
);


--
-- Name: job_params; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.job_params (
    job text NOT NULL,
    params bytea
);


--
-- Name: job_results; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.job_results (
    job text NOT NULL,
    device text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL,
    delivery text NOT NULL,
    code text NOT NULL,
    detail text NOT NULL,
    transaction_id text NOT NULL,
    stage bigint NOT NULL,
    ended_at bigint NOT NULL
);


--
-- Name: jobs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.jobs (
    id text NOT NULL COLLATE pg_catalog."C",
    key_id text NOT NULL,
    idempotency_key text NOT NULL,
    schedule text NOT NULL,
    weight bigint NOT NULL,
    state text NOT NULL,
    ended_at bigint NOT NULL,
    revision bigint NOT NULL,
    details text NOT NULL,
    subject text DEFAULT ''::text NOT NULL
);


--
-- Name: leases; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.leases (
    name text NOT NULL,
    holder text NOT NULL,
    expires_at bigint NOT NULL
);


--
-- Name: limit_overrides; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.limit_overrides (
    name text NOT NULL,
    value text NOT NULL
);


--
-- Name: logouts; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.logouts (
    key_name text NOT NULL,
    login_id text NOT NULL,
    ends_earlier boolean NOT NULL,
    expires_at bigint NOT NULL
);


--
-- Name: pending_events; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.pending_events (
    id bigint NOT NULL,
    size bigint NOT NULL,
    event_time bigint NOT NULL,
    key_name text NOT NULL,
    type text NOT NULL,
    device text NOT NULL,
    payload bytea
);


--
-- Name: pending_events_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.pending_events ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.pending_events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: previous_device_tokens; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.previous_device_tokens (
    previous_hash text NOT NULL,
    device text NOT NULL
);


--
-- Name: queued_messages; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.queued_messages (
    session_id text NOT NULL,
    sequence bigint NOT NULL,
    details text NOT NULL,
    payload bytea
);


--
-- Name: retained_messages; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.retained_messages (
    topic text NOT NULL,
    revision bigint NOT NULL,
    retained_at bigint NOT NULL,
    delete_at bigint NOT NULL,
    owner text NOT NULL,
    device text NOT NULL,
    key_name text NOT NULL,
    key_id text NOT NULL,
    details text NOT NULL,
    payload bytea
);


--
-- Name: retained_revision; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.retained_revision (
    id bigint NOT NULL,
    revision bigint NOT NULL
);


--
-- Name: salts; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.salts (
    name text NOT NULL,
    salt text NOT NULL
);


--
-- Name: schedules; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.schedules (
    id text NOT NULL,
    name text NOT NULL,
    key_name text NOT NULL,
    key_id text NOT NULL,
    revision bigint NOT NULL,
    paused boolean NOT NULL,
    pause_reason text NOT NULL,
    due_at bigint NOT NULL,
    status text NOT NULL,
    definition text NOT NULL
);


--
-- Name: session_holder_leases; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.session_holder_leases (
    holder text NOT NULL,
    expires_at bigint NOT NULL
);


--
-- Name: sign_outs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.sign_outs (
    subject text NOT NULL,
    generation bigint NOT NULL
);


--
-- Name: sub_device_reservations; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.sub_device_reservations (
    gateway text NOT NULL,
    device text NOT NULL,
    expires_at bigint NOT NULL
);


--
-- Name: webhook_checkpoints; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.webhook_checkpoints (
    webhook_id text NOT NULL,
    fencing_token text NOT NULL,
    checkpoint text NOT NULL
);


--
-- Name: webhook_retries; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.webhook_retries (
    webhook_id text NOT NULL,
    "position" bigint NOT NULL,
    failure_count bigint NOT NULL,
    first_failed_at bigint NOT NULL,
    due_at bigint NOT NULL
);


--
-- Name: wire_ids; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.wire_ids (
    device text NOT NULL COLLATE pg_catalog."C",
    reserved bigint NOT NULL
);


--
-- Data for Name: api_keys; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.api_keys VALUES ('app', 'a5fe3322054fdf2c85cc7807c5d8a0f0691da8a01940ebd2aeed27945833f504', '{"name":"app","role":"caller","devices":["0*"],"rate":500}', '24CKXDNXDLG7TPAUVSZSY4U46R', 0, '', '');
INSERT INTO public.api_keys VALUES ('rotated', '2fe9faefadb0adb4ba718c8016e4d0e526fd1da6b2deac82dc4c1d9bbaf07843', '{"name":"rotated","role":"caller","labels":{"site":"hall"},"expiresAt":"2099-01-01T00:00:00Z"}', 'RPZZXU2TDO2VFY6Z6QENRXQ3KF', 4070908800000000, '[{"hash":"v754TSvzz1J3wHfw0aNgyvQ5dViRry9CpHM2xok+P58=","expiresAt":"2028-01-09T16:03:47.063102Z"}]', '');
INSERT INTO public.api_keys VALUES ('service', '6971a8b0d2ebbba0a4f303f968e0da21ef738c80a5097a770ea7d0fa18dfb885', '{"name":"service","role":"caller","devices":["lock"],"sas":true}', 'PL4NVYG6PCQJL22GHU7XJ26L2O', 0, '', '[{"secretHash":"aXGosNLru6Ck8wP5aODaIe9zjIClCXp3DqfQ+hjfuIU=","ciphertext":"92f68bcd.Kkheic2ffoDcZIPlu8SRQK8FLO0hwmvUoirXRU4xm5Zt2PsTkNo5dTgNrUe6sIV8TooRpB+OAZ1rb7oR"}]');
INSERT INTO public.api_keys VALUES ('readers', 'c5fc4b4f54d254bded2977983a8d430c2d0951ff5e92b707ea3172caccd58106', '{"name":"readers","role":"viewer"}', 'KJKAMVTK5TJSPDYSLM3AXUI7JT', 0, '', '');
INSERT INTO public.api_keys VALUES ('pumps', 'b4e7ebebb7eaf5bcfe245ad186480e920ad1a48d29020803b12e5723ae2a3ada', '{"name":"pumps","role":"caller","devices":["pump*"]}', 'DYALQAYKZSY2BHMILR2LTPY7LB', 0, '', '');


--
-- Data for Name: application_sessions; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.application_sessions VALUES ('NXH2BUCMSLWC4TBE2KZK7MG6DZ', 'admin', '', '87eba76e7f3164534045ba922e7770fb58bbd14ad732bbf5ba6f11cc56989e6e', '', '{"expirySeconds":3153600000,"disconnectedAt":"2027-01-08T16:03:47.190273485Z"}', '[{"filter":"orders/#","qos":1}]');


--
-- Data for Name: calls; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.calls VALUES ('01a2f60a-b03d-75ba-b500-cfb8e2f8590e', '007', 1799424225343912, 'app', 'order-1', false, '', 'succeeded', '', 4953024225350128, '{"method":"unlock","delivery":"acknowledged","replyIsJson":true,"sentAt":1799424225343903,"endedAt":1799424225350128,"attempts":1,"fingerprint":"e4b2ece108697d9ce5902e309ce6fdb8"}', NULL, '\x22756e6c6f636b656422', NULL, '', 0, '', '', '');
INSERT INTO public.calls VALUES ('01a2f60a-b058-71b0-96a0-5721f4139d04', '007', 1799424225368119, 'admin', '', true, '', 'queued', '', 4909824225368119, '{"method":"first","delivery":"not_sent","expiresAt":4909824225368119,"persistent":true,"weight":1}', NULL, NULL, '\x313233343536373839303132333435363738', '', 0, '', '', '');
INSERT INTO public.calls VALUES ('01a2f60a-b065-728a-a683-e4ad5ad89616', '007', 1799424225381180, 'admin', '', true, '', 'queued', '', 4909824225381180, '{"method":"second","delivery":"not_sent","expiresAt":4909824225381180,"persistent":true,"weight":1}', NULL, NULL, '\x313233343536373839303132333435363738', '', 0, '', '', '');
INSERT INTO public.calls VALUES ('01a2f60a-b1ea-73f0-b9d0-cffc1707446d', 'hall-0', 1799424225772982, 'admin', 'job
01a2f60a-b1af-7891-a9dd-06ef27f2c8b0
hall-0', false, '', 'succeeded', '', 4953024225776071, '{"method":"set","delivery":"acknowledged","replyIsJson":true,"sentAt":1799424225772972,"endedAt":1799424225776071,"attempts":1,"fingerprint":"ce9e34c91f672778b0349bbfaee83e91","job":"01a2f60a-b1af-7891-a9dd-06ef27f2c8b0"}', NULL, '\x74727565', NULL, '', 0, '', '01a2f60a-b1af-7891-a9dd-06ef27f2c8b0', '');
INSERT INTO public.calls VALUES ('01a2f60a-b203-742f-862d-7f0eef2e0869', 'hall-1', 1799424225802355, 'admin', 'job
01a2f60a-b1af-7891-a9dd-06ef27f2c8b0
hall-1', false, '', 'failed', '', 4953024225803748, '{"method":"set","delivery":"acknowledged","code":"device_error","detail":"the device replied with an error; the reply field has its message","replyIsJson":true,"sentAt":1799424225802312,"endedAt":1799424225803748,"attempts":1,"fingerprint":"e34dc0d10087f6e39c7169a8202d0c3c","job":"01a2f60a-b1af-7891-a9dd-06ef27f2c8b0"}', NULL, '\x7b226572726f72223a226a616d6d6564227d', NULL, '', 0, '', '01a2f60a-b1af-7891-a9dd-06ef27f2c8b0', '');
INSERT INTO public.calls VALUES ('01a2f60a-b23d-7611-ad20-e962fe082495', 'hall-0', 1799424225856278, 'admin', 'job
01a2f60a-b224-7a98-93f5-6070f7a614e4
hall-0', false, '', 'succeeded', '', 4953024225863854, '{"method":"set","delivery":"acknowledged","replyIsJson":true,"sentAt":1799424225856268,"endedAt":1799424225863854,"attempts":1,"fingerprint":"ce9e34c91f672778b0349bbfaee83e91","job":"01a2f60a-b224-7a98-93f5-6070f7a614e4"}', NULL, '\x74727565', NULL, '', 0, '', '01a2f60a-b224-7a98-93f5-6070f7a614e4', '');
INSERT INTO public.calls VALUES ('01a2f60a-b743-737b-9c2b-87a3717989d8', 'meter', 1799424227139943, 'admin', '', true, '', 'queued', '', 4909824227139943, '{"method":"write","delivery":"not_sent","expiresAt":4909824227139943,"persistent":true,"weight":1,"paramsAreBinary":true}', NULL, NULL, '\xff00fb', '', 0, '', '', '');
INSERT INTO public.calls VALUES ('01a2f60a-b74a-706c-b6ec-29da5253a5e8', 'pump', 1799424227146428, 'admin', '', true, '', 'queued', '', 4070995200000000, '{"method":"open","delivery":"not_sent","expiresAt":4070995200000000,"persistent":true,"weight":1,"notBefore":4070908800000000,"replaceKey":"valve"}', NULL, NULL, '\x6e756c6c', '', 4070908800000000, 'valve', '', '');


--
-- Data for Name: changes; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.changes VALUES (1, '2027-01-08 16:03:45.298755+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'device', '', '{"device":{"id":"007","name":"Tür","profile":"native","labels":{"site":"berlin"},"maxInFlight":2,"uuid":"01a2f60a-b00b-7cc1-8f5d-38da9dd83c1d"},"tokenHash":"5fRZekKSFTCPas8hR/ueHGJ9ZD0Fgx4tK2iCFPMjo1U="}', 0);
INSERT INTO public.changes VALUES (2, '2027-01-08 16:03:45.312917+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'device', '', '{"device":{"id":"plug","profile":"tasmota","topic":"kitchen","labels":{},"uuid":"01a2f60a-b020-727b-903c-568e1116d4de"},"tokenHash":"pCsoVM/XFB1t8GxCtV20kcKVcLni52oY+BTZgDlSEkM="}', 0);
INSERT INTO public.changes VALUES (3, '2027-01-08 16:03:45.317882+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'limits', '', '', 0);
INSERT INTO public.changes VALUES (4, '2027-01-08 16:03:45.33197+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'keys', '', '', 0);
INSERT INTO public.changes VALUES (5, '2027-01-08 16:03:45.399964+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'device', '', '{"device":{"id":"beacon","profile":"native","labels":{},"uuid":"01a2f60a-b071-7887-ad74-33b5b7530d3d"},"tokenHash":"OxOWtAGRAVxVYCosFvwVqTiuV8vO+odGa5j8yljkHwM="}', 0);
INSERT INTO public.changes VALUES (6, '2027-01-08 16:03:45.418611+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'endpoints', '', '', 0);
INSERT INTO public.changes VALUES (7, '2027-01-08 16:03:45.448709+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'endpoints', '', '', 0);
INSERT INTO public.changes VALUES (8, '2027-01-08 16:03:45.690707+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'device', '', '{"device":{"id":"hall-0","profile":"native","labels":{"site":"hall"},"uuid":"01a2f60a-b195-7b0f-93e0-8bf1117aa5bf"},"tokenHash":"DjB8zzaA2xLjgozTIDJnfUq0L7iZfGSGjycIDr/AbF0="}', 0);
INSERT INTO public.changes VALUES (9, '2027-01-08 16:03:45.690723+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'device', '', '{"device":{"id":"hall-1","profile":"native","labels":{"site":"hall"},"uuid":"01a2f60a-b195-7ba8-9068-a037daa79699"},"tokenHash":"4C/YTnB/959KcvKWq+qehlVRCoH7tcbTnO/YYVKqBNE="}', 0);
INSERT INTO public.changes VALUES (10, '2027-01-08 16:03:45.690726+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'device', '', '{"device":{"id":"hall-2","profile":"native","labels":{"site":"hall"},"uuid":"01a2f60a-b195-7bc2-8443-67493a842dad"},"tokenHash":"fWTUD7FUcTHypfMWg2y5YHXDinsio5x6lXH5ucqUslU="}', 0);
INSERT INTO public.changes VALUES (11, '2027-01-08 16:03:45.895222+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'device', '', '{"device":{"id":"pump","profile":"native","labels":{},"uuid":"01a2f60a-b266-7878-b701-eb3cb5bd36dc"},"tokenHash":"aGDnEs9K3z4Ynpv0rN8UEDQdiUnIFFDntxwtwflD7Ks="}', 0);
INSERT INTO public.changes VALUES (12, '2027-01-08 16:03:47.052348+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'keys', '', '', 0);
INSERT INTO public.changes VALUES (13, '2027-01-08 16:03:47.063521+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'keys', '', '', 0);
INSERT INTO public.changes VALUES (14, '2027-01-08 16:03:47.076018+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'device', '', '{"device":{"id":"lock","profile":"native","labels":{},"uuid":"01a2f60a-b6fd-7e1c-8fbe-a1ed9af69e6d"},"tokenHash":"f9RsA+3MvJ+0S8SHkJPieco60OmI1SN0oJwC/YBclc4="}', 0);
INSERT INTO public.changes VALUES (15, '2027-01-08 16:03:47.076039+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'device', '', '{"device":{"id":"retired","profile":"native","labels":{},"uuid":"01a2f60a-b6fd-7ef0-a942-738d8fe13f11"},"tokenHash":"c4kiZtzV/Euzk45xn4zGCUp+J/QfW4aWKevG59W0o04="}', 0);
INSERT INTO public.changes VALUES (16, '2027-01-08 16:03:47.09024+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'device', '{"device":{"id":"lock","profile":"native","labels":{},"uuid":"01a2f60a-b6fd-7e1c-8fbe-a1ed9af69e6d"},"tokenHash":"f9RsA+3MvJ+0S8SHkJPieco60OmI1SN0oJwC/YBclc4="}', '{"device":{"id":"lock","profile":"native","labels":{},"uuid":"01a2f60a-b6fd-7e1c-8fbe-a1ed9af69e6d"},"tokenHash":"HDfF9F8y4BhnAEtF7XQNlRYdjno6a6cMzcVZCKrqPOQ=","previousTokens":[{"hash":"f9RsA+3MvJ+0S8SHkJPieco60OmI1SN0oJwC/YBclc4=","expiresAt":"2028-01-09T16:03:47.080415Z"}]}', 0);
INSERT INTO public.changes VALUES (17, '2027-01-08 16:03:47.095888+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'device', '{"device":{"id":"retired","profile":"native","labels":{},"uuid":"01a2f60a-b6fd-7ef0-a942-738d8fe13f11"},"tokenHash":"c4kiZtzV/Euzk45xn4zGCUp+J/QfW4aWKevG59W0o04="}', '{"device":{"id":"retired","profile":"native","labels":{},"uuid":"01a2f60a-b6fd-7ef0-a942-738d8fe13f11","disabled":true},"tokenHash":"c4kiZtzV/Euzk45xn4zGCUp+J/QfW4aWKevG59W0o04="}', 0);
INSERT INTO public.changes VALUES (18, '2027-01-08 16:03:47.119889+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'device', '', '{"device":{"id":"sensor","profile":"azure","labels":{},"uuid":"01a2f60a-b72b-7a0c-b1be-f8350cbdde04"},"tokenHash":"t/1m7peHZVPXUDWEaXT8T98IhSrrXHT0xlfCJRxgr8Q=","sasKeys":"92f68bcd.cYWElQvKUcyN38ZEsrnwLZbemn5r8Rvq64polH+yVFVIS/v6hB4VKiah7X/1"}', 0);
INSERT INTO public.changes VALUES (19, '2027-01-08 16:03:47.127143+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'keys', '', '', 0);
INSERT INTO public.changes VALUES (20, '2027-01-08 16:03:47.138089+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'device', '', '{"device":{"id":"meter","profile":"raw","labels":{},"uuid":"01a2f60a-b741-7247-8e28-3698be6b83d4"},"tokenHash":"r5dkEPyDMFNKf5vnnTm6QAsMIya5SpQMu2eoHNdwpgg="}', 0);
INSERT INTO public.changes VALUES (21, '2027-01-08 16:03:47.165179+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'device', '', '{"device":{"id":"removed","profile":"native","labels":{},"uuid":"01a2f60a-b757-77c9-9539-223097ec50a6"},"tokenHash":"1D4Np3pjtxk4n6wrOSpY4F0vc7SPTQoN00spzY/iqEQ="}', 0);
INSERT INTO public.changes VALUES (22, '2027-01-08 16:03:47.179668+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'device', '{"device":{"id":"removed","profile":"native","labels":{},"uuid":"01a2f60a-b757-77c9-9539-223097ec50a6"},"tokenHash":"1D4Np3pjtxk4n6wrOSpY4F0vc7SPTQoN00spzY/iqEQ="}', '', 0);
INSERT INTO public.changes VALUES (23, '2027-01-08 16:03:47.195256+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'device', '', '{"device":{"id":"sleeper","profile":"native","labels":{},"uuid":"01a2f60a-b77a-797f-9f4d-54a2dba2c8d1"},"tokenHash":"awbbJ+EMiGXHAlDx3DpgraRBHlVR5OB6IZnZXOUlCNQ="}', 0);
INSERT INTO public.changes VALUES (24, '2027-01-08 16:03:47.209409+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'device', '', '{"device":{"id":"hub","profile":"native","labels":{},"gateway":true,"uuid":"01a2f60a-b788-7847-b32f-6ed868e599d1"},"tokenHash":"4wlpMZ1KtLjKCAGZIFfnLVz7eCXxXzFNy2SDXk36qsY="}', 0);
INSERT INTO public.changes VALUES (25, '2027-01-08 16:03:47.230555+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'device', '', '{"device":{"id":"probe","profile":"thingsboard","labels":{},"via":"hub","uuid":"01a2f60a-b79d-7ce3-9916-7391d3f40639"},"tokenHash":"RCQxV5TTaZz6d0Q7JeejMyQ9kG6ITnlkLRGAWRTJQ7I="}', 0);
INSERT INTO public.changes VALUES (26, '2027-01-08 16:03:47.254713+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'keys', '', '', 0);
INSERT INTO public.changes VALUES (27, '2027-01-08 16:03:47.27175+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'keys', '', '', 0);
INSERT INTO public.changes VALUES (28, '2027-01-08 16:03:47.472193+00', 'QBNK3J577J7SYGMRBUD3SWEROC', 'sign_outs', '', '', 0);


--
-- Data for Name: connected_sub_devices; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.connected_sub_devices VALUES ('probe', 'hub');


--
-- Data for Name: deleted_devices; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.deleted_devices VALUES ('removed', 1799424227172958, 1);


--
-- Data for Name: deleted_id_filter; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: device_history; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.device_history VALUES ('connect', 1799424225336822, 31194950985775, '007', false, 172, '{"type":"connected","address":"127.0.0.1:55826","protocol":"MQTT 3.1.1"}');
INSERT INTO public.device_history VALUES ('stored:app', 1799424225350128, 31194950985776, '007', false, 294, '{"type":"call","transactionId":"01a2f60a-b03d-75ba-b500-cfb8e2f8590e","method":"unlock","state":"succeeded","delivery":"acknowledged","key":"app","createdAt":"2027-01-08T16:03:45.343874Z"}');
INSERT INTO public.device_history VALUES ('connect', 1799424225362971, 31194950985777, '007', false, 263, '{"type":"disconnected","address":"127.0.0.1:55826","reason":"the client closed the connection without a DISCONNECT","connectedSince":"2027-01-08T16:03:45.335883Z"}');
INSERT INTO public.device_history VALUES ('connect', 1799424225452051, 31194950985778, 'beacon', false, 178, '{"type":"connected","address":"127.0.0.1:55830","protocol":"MQTT 3.1.1"}');
INSERT INTO public.device_history VALUES ('connect', 1799424225453455, 31194950985779, 'beacon', false, 269, '{"type":"disconnected","address":"127.0.0.1:55830","reason":"the client closed the connection without a DISCONNECT","connectedSince":"2027-01-08T16:03:45.451203Z"}');
INSERT INTO public.device_history VALUES ('connect', 1799424225698423, 31194950985780, 'hall-0', false, 178, '{"type":"connected","address":"127.0.0.1:55846","protocol":"MQTT 3.1.1"}');
INSERT INTO public.device_history VALUES ('connect', 1799424225704260, 31194950985781, 'hall-1', false, 178, '{"type":"connected","address":"127.0.0.1:55860","protocol":"MQTT 3.1.1"}');
INSERT INTO public.device_history VALUES ('connect', 1799424225707433, 31194950985782, 'hall-2', false, 178, '{"type":"connected","address":"127.0.0.1:55868","protocol":"MQTT 3.1.1"}');
INSERT INTO public.device_history VALUES ('stored:admin', 1799424225776071, 31194950985783, 'hall-0', false, 348, '{"type":"call","transactionId":"01a2f60a-b1ea-73f0-b9d0-cffc1707446d","method":"set","state":"succeeded","delivery":"acknowledged","key":"admin","job":"01a2f60a-b1af-7891-a9dd-06ef27f2c8b0","createdAt":"2027-01-08T16:03:45.772948Z"}');
INSERT INTO public.device_history VALUES ('stored:admin', 1799424225803748, 31194950985784, 'hall-1', false, 367, '{"type":"call","transactionId":"01a2f60a-b203-742f-862d-7f0eef2e0869","method":"set","state":"failed","delivery":"acknowledged","code":"device_error","key":"admin","job":"01a2f60a-b1af-7891-a9dd-06ef27f2c8b0","createdAt":"2027-01-08T16:03:45.802283Z"}');
INSERT INTO public.device_history VALUES ('stored:admin', 1799424225863854, 31194950985785, 'hall-0', false, 348, '{"type":"call","transactionId":"01a2f60a-b23d-7611-ad20-e962fe082495","method":"set","state":"succeeded","delivery":"acknowledged","key":"admin","job":"01a2f60a-b224-7a98-93f5-6070f7a614e4","createdAt":"2027-01-08T16:03:45.856243Z"}');
INSERT INTO public.device_history VALUES ('connect', 1799424227197567, 31194950985786, 'sleeper', false, 180, '{"type":"connected","address":"127.0.0.1:55894","protocol":"MQTT 3.1.1"}');
INSERT INTO public.device_history VALUES ('connect', 1799424227201724, 31194950985787, 'sleeper', false, 271, '{"type":"disconnected","address":"127.0.0.1:55894","reason":"the client closed the connection without a DISCONNECT","connectedSince":"2027-01-08T16:03:47.196253Z"}');
INSERT INTO public.device_history VALUES ('connect', 1799424227211230, 31194950985788, 'hub', false, 172, '{"type":"connected","address":"127.0.0.1:55904","protocol":"MQTT 3.1.1"}');
INSERT INTO public.device_history VALUES ('connect', 1799424227231070, 31194950985789, 'probe', false, 136, '{"type":"connected","via":"hub"}');
INSERT INTO public.device_history VALUES ('connect', 1799424227245034, 31194950985790, 'probe', false, 278, '{"type":"disconnected","via":"hub","reason":"its gateway disconnected (the client closed the connection without a DISCONNECT)","connectedSince":"2027-01-08T16:03:47.231069Z"}');
INSERT INTO public.device_history VALUES ('connect', 1799424227245045, 31194950985791, 'hub', false, 263, '{"type":"disconnected","address":"127.0.0.1:55904","reason":"the client closed the connection without a DISCONNECT","connectedSince":"2027-01-08T16:03:47.210553Z"}');
INSERT INTO public.device_history VALUES ('connect', 1799424227478279, 31194950985792, 'hall-0', false, 237, '{"type":"disconnected","address":"127.0.0.1:55846","reason":"the gateway shut down","connectedSince":"2027-01-08T16:03:45.697461Z"}');
INSERT INTO public.device_history VALUES ('connect', 1799424227478300, 31194950985793, 'hall-1', false, 237, '{"type":"disconnected","address":"127.0.0.1:55860","reason":"the gateway shut down","connectedSince":"2027-01-08T16:03:45.702768Z"}');
INSERT INTO public.device_history VALUES ('connect', 1799424227478310, 31194950985794, 'hall-2', false, 237, '{"type":"disconnected","address":"127.0.0.1:55868","reason":"the gateway shut down","connectedSince":"2027-01-08T16:03:45.706046Z"}');


--
-- Data for Name: device_history_shares; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.device_history_shares VALUES ('stored:app', 294);
INSERT INTO public.device_history_shares VALUES ('stored:admin', 1063);
INSERT INTO public.device_history_shares VALUES ('connect', 3427);


--
-- Data for Name: device_imports; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: device_labels; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.device_labels VALUES ('site', 'berlin', '007', 0);
INSERT INTO public.device_labels VALUES ('site', 'hall', 'hall-0', 0);
INSERT INTO public.device_labels VALUES ('site', 'hall', 'hall-1', 0);
INSERT INTO public.device_labels VALUES ('site', 'hall', 'hall-2', 0);


--
-- Data for Name: device_last_seen; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.device_last_seen VALUES ('007', 1799424225337061, false, 1799424225350000);
INSERT INTO public.device_last_seen VALUES ('beacon', 1799424225452696, false, 1799424225452051);
INSERT INTO public.device_last_seen VALUES ('hub', 1799424227211424, false, 1799424227214000);
INSERT INTO public.device_last_seen VALUES ('probe', 1799424227231902, true, 1799424227231070);
INSERT INTO public.device_last_seen VALUES ('hall-0', 1799424225700153, false, 1799424225863000);
INSERT INTO public.device_last_seen VALUES ('hall-1', 1799424225704475, false, 1799424225803000);
INSERT INTO public.device_last_seen VALUES ('hall-2', 1799424225707618, false, 1799424225708000);
INSERT INTO public.device_last_seen VALUES ('sleeper', 1799424227198186, false, 1799424227198000);


--
-- Data for Name: device_sessions; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.device_sessions VALUES ('sleeper', '467f6325e44a77a08a6b1e04ef73198d45613d3e4f1c8c035c22a4e992eba38e', '01a2f60a-b77a-797f-9f4d-54a2dba2c8d1', 1799424227197556, 4953024227201727, '[{"filter":"devices/sleeper/rpc/request/+","qos":1}]');


--
-- Data for Name: endpoints; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.endpoints VALUES ('3ZDPNHPZRTBGSDC2KANU77DJBI', 'webhook', 'billing', '{"url":"http://127.0.0.1:42977/0/billing","createdAt":"2027-01-08T16:03:45.416Z","events":["presence"],"devices":["beacon"],"startPosition":1}', '92f68bcd.KIqmezi6ZApRBw8o30fYOTmyaJh1VHhLql/O21lnVTxDFKXA7nICaZgp+NY4s9B2BviwNiMoJlVAnUBUVL8oyPwpJvK3mXolzmq8sXB5Gbzi5b5EMw6LG/kkVsd7qdSCIFsBmn7+OLF4hRYC6wUuAUPu8wIcudL3i20cyIuD5qU0GhZ/');
INSERT INTO public.endpoints VALUES ('HE77D2ZW5B3RJJO2GPCWOYZTSL', 'handler', 'pins', '{"url":"http://127.0.0.1:42977/1/pins","createdAt":"2027-01-08T16:03:45.422Z","methods":["check*"],"timeoutNanos":60000000000}', '92f68bcd.udhUzqDhGzQqvRq5uxbibtqPxHUbjHROlDHlWHJwmmc3gO3l85AM1xEHFQICAy2Jyc3UogKF/aL9d4pVmUdJxEIt8DrP//fFzoUDnNMNtDmqeFLkbmqel0WoU6La0GScQc8c62TS2LUMbVMqIJL/hvESgf3Gma5xh+s6MKQM8uPz');


--
-- Data for Name: event_log; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.event_log VALUES (1, 488, 1799424225350128, 'app', 'call', '007', '\xb0426964582430316132663630612d623033642d373562612d623530302d63666238653266383539306546706172616d73f6457265706c794a22756e6c6f636b6564224664657669636543303037477375626a6563744049696e5f6f7574626f78f44673656e646572404a637265617465645f61741b0006649119c07982486b65795f6e616d65436170704f6164646974696f6e616c5f696e666ff64764657461696c7358b37b226d6574686f64223a22756e6c6f636b222c2264656c6976657279223a2261636b6e6f776c6564676564222c227265706c7949734a736f6e223a747275652c2273656e744174223a313739393432343232353334333930332c22656e6465644174223a313739393432343232353335303132382c22617474656d707473223a312c2266696e6765727072696e74223a226534623265636531303836393764396365353930326533303963653666646238227d466b65795f6964404f6964656d706f74656e63795f6b6579476f726465722d314573746174654973756363656564656447776972655f696440466475655f61741b001198bfd18411f0');
INSERT INTO public.event_log VALUES (2, 138, 1799424225453018, '', 'presence', 'beacon', '\x7b22646576696365223a22626561636f6e222c226174223a22323032372d30312d30385431363a30333a34352e3435333031385a222c226f6e6c696e65223a747275657d');
INSERT INTO public.event_log VALUES (3, 139, 1799424225454534, '', 'presence', 'beacon', '\x7b22646576696365223a22626561636f6e222c226174223a22323032372d30312d30385431363a30333a34352e3435343533345a222c226f6e6c696e65223a66616c73657d');
INSERT INTO public.event_log VALUES (4, 330, 1799424225720024, 'admin', 'job', '', '\x7b226964223a2230316132663630612d623161662d373839312d613964642d303665663237663263386230222c226b6579223a2261646d696e222c226d6574686f64223a22736574222c227374617465223a2272756e6e696e67222c227374616765223a312c22636f756e7473223a7b22746f74616c223a332c2270656e64696e67223a332c2272756e6e696e67223a302c22737563636565646564223a302c226661696c6564223a302c22736b6970706564223a307d2c226174223a22323032372d30312d30385431363a30333a34352e3732303032345a222c22637265617465644174223a22323032372d30312d30385431363a30333a34352e3731373831335a227d');
INSERT INTO public.event_log VALUES (5, 575, 1799424225776071, 'admin', 'call', 'hall-0', '\xb0457265706c79447472756546706172616d73f64673656e6465724047776972655f696440466475655f61741b001198bfd18a91c7426964582430316132663630612d623165612d373366302d623964302d6366666331373037343436644a637265617465645f61741b0006649119c705944573746174654973756363656564656449696e5f6f7574626f78f44764657461696c7358dd7b226d6574686f64223a22736574222c2264656c6976657279223a2261636b6e6f776c6564676564222c227265706c7949734a736f6e223a747275652c2273656e744174223a313739393432343232353737323937322c22656e6465644174223a313739393432343232353737363037312c22617474656d707473223a312c2266696e6765727072696e74223a226365396533346339316636373237373862303334396262666165653833653931222c226a6f62223a2230316132663630612d623161662d373839312d613964642d303665663237663263386230227d466465766963654668616c6c2d30486b65795f6e616d654561646d696e466b65795f696440477375626a656374404f6964656d706f74656e63795f6b6579582f6a6f620a30316132663630612d623161662d373839312d613964642d3036656632376632633862300a68616c6c2d304f6164646974696f6e616c5f696e666ff6');
INSERT INTO public.event_log VALUES (6, 386, 1799424225779371, 'admin', 'job', '', '\x7b226964223a2230316132663630612d623161662d373839312d613964642d303665663237663263386230222c226b6579223a2261646d696e222c226d6574686f64223a22736574222c227374617465223a22706175736564222c22726561736f6e223a2273746167652031206861732066696e69736865642c20616e6420697473207061757365206973206d616e75616c222c227374616765223a312c22636f756e7473223a7b22746f74616c223a332c2270656e64696e67223a322c2272756e6e696e67223a302c22737563636565646564223a312c226661696c6564223a302c22736b6970706564223a307d2c226174223a22323032372d30312d30385431363a30333a34352e3737393337315a222c22637265617465644174223a22323032372d30312d30385431363a30333a34352e3731373831335a227d');
INSERT INTO public.event_log VALUES (7, 330, 1799424225790233, 'admin', 'job', '', '\x7b226964223a2230316132663630612d623161662d373839312d613964642d303665663237663263386230222c226b6579223a2261646d696e222c226d6574686f64223a22736574222c227374617465223a2272756e6e696e67222c227374616765223a322c22636f756e7473223a7b22746f74616c223a332c2270656e64696e67223a322c2272756e6e696e67223a302c22737563636565646564223a312c226661696c6564223a302c22736b6970706564223a307d2c226174223a22323032372d30312d30385431363a30333a34352e3739303233335a222c22637265617465644174223a22323032372d30312d30385431363a30333a34352e3731373831335a227d');
INSERT INTO public.event_log VALUES (8, 686, 1799424225803748, 'admin', 'call', 'hall-1', '\xb0426964582430316132663630612d623230332d373432662d383632642d3766306565663265303836394f6964656d706f74656e63795f6b6579582f6a6f620a30316132663630612d623161662d373839312d613964642d3036656632376632633862300a68616c6c2d31457265706c79527b226572726f72223a226a616d6d6564227d457374617465466661696c65644a637265617465645f61741b0006649119c7782b466b65795f6964404f6164646974696f6e616c5f696e666ff646706172616d73f64673656e6465724047776972655f6964404764657461696c735901407b226d6574686f64223a22736574222c2264656c6976657279223a2261636b6e6f776c6564676564222c22636f6465223a226465766963655f6572726f72222c2264657461696c223a2274686520646576696365207265706c696564207769746820616e206572726f723b20746865207265706c79206669656c642068617320697473206d657373616765222c227265706c7949734a736f6e223a747275652c2273656e744174223a313739393432343232353830323331322c22656e6465644174223a313739393432343232353830333734382c22617474656d707473223a312c2266696e6765727072696e74223a226533346463306431303038376636653339633731363961383230326430633363222c226a6f62223a2230316132663630612d623161662d373839312d613964642d303665663237663263386230227d466465766963654668616c6c2d31486b65795f6e616d654561646d696e477375626a6563744049696e5f6f7574626f78f4466475655f61741b001198bfd18afde4');
INSERT INTO public.event_log VALUES (9, 438, 1799424225807643, 'admin', 'job', '', '\x7b226964223a2230316132663630612d623161662d373839312d613964642d303665663237663263386230222c226b6579223a2261646d696e222c226d6574686f64223a22736574222c227374617465223a226661696c6564222c22726561736f6e223a22746865206a6f622073746f70706564207768656e20697473206661696c757265732072656163686564203120286d61784661696c7572657329222c227374616765223a322c22636f756e7473223a7b22746f74616c223a332c2270656e64696e67223a302c2272756e6e696e67223a302c22737563636565646564223a312c226661696c6564223a312c22736b6970706564223a317d2c226174223a22323032372d30312d30385431363a30333a34352e3830373634335a222c22637265617465644174223a22323032372d30312d30385431363a30333a34352e3731373831335a222c22656e6465644174223a22323032372d30312d30385431363a30333a34352e3830363933315a227d');
INSERT INTO public.event_log VALUES (10, 330, 1799424225842955, 'admin', 'job', '', '\x7b226964223a2230316132663630612d623232342d376139382d393366352d363037306637613631346534222c226b6579223a2261646d696e222c226d6574686f64223a22736574222c227374617465223a2272756e6e696e67222c227374616765223a312c22636f756e7473223a7b22746f74616c223a322c2270656e64696e67223a322c2272756e6e696e67223a302c22737563636565646564223a302c226661696c6564223a302c22736b6970706564223a307d2c226174223a22323032372d30312d30385431363a30333a34352e3834323935355a222c22637265617465644174223a22323032372d30312d30385431363a30333a34352e3833343633395a227d');
INSERT INTO public.event_log VALUES (11, 575, 1799424225863854, 'admin', 'call', 'hall-0', '\xb04f6964656d706f74656e63795f6b6579582f6a6f620a30316132663630612d623232342d376139382d393366352d3630373066376136313465340a68616c6c2d3046706172616d73f649696e5f6f7574626f78f4466b65795f696440477375626a6563744045737461746549737563636565646564466465766963654668616c6c2d304f6164646974696f6e616c5f696e666ff64673656e64657240466475655f61741b001198bfd18be8ae4764657461696c7358dd7b226d6574686f64223a22736574222c2264656c6976657279223a2261636b6e6f776c6564676564222c227265706c7949734a736f6e223a747275652c2273656e744174223a313739393432343232353835363236382c22656e6465644174223a313739393432343232353836333835342c22617474656d707473223a312c2266696e6765727072696e74223a226365396533346339316636373237373862303334396262666165653833653931222c226a6f62223a2230316132663630612d623232342d376139382d393366352d363037306637613631346534227d457265706c7944747275654a637265617465645f61741b0006649119c84af347776972655f696440426964582430316132663630612d623233642d373631312d616432302d653936326665303832343935486b65795f6e616d654561646d696e');
INSERT INTO public.event_log VALUES (12, 386, 1799424225870359, 'admin', 'job', '', '\x7b226964223a2230316132663630612d623232342d376139382d393366352d363037306637613631346534222c226b6579223a2261646d696e222c226d6574686f64223a22736574222c227374617465223a22706175736564222c22726561736f6e223a2273746167652031206861732066696e69736865642c20616e6420697473207061757365206973206d616e75616c222c227374616765223a312c22636f756e7473223a7b22746f74616c223a322c2270656e64696e67223a312c2272756e6e696e67223a302c22737563636565646564223a312c226661696c6564223a302c22736b6970706564223a307d2c226174223a22323032372d30312d30385431363a30333a34352e3837303335395a222c22637265617465644174223a22323032372d30312d30385431363a30333a34352e3833343633395a227d');
INSERT INTO public.event_log VALUES (13, 366, 1799424226015232, 'admin', 'job', '', '\x7b226964223a2230316132663630612d623264322d373232352d613634662d616663663735623936623733222c226e616d65223a22666c757368222c226b6579223a2261646d696e222c226d6574686f64223a22666c757368222c227363686564756c65223a22666c757368222c227374617465223a2272756e6e696e67222c227374616765223a312c22636f756e7473223a7b22746f74616c223a312c2270656e64696e67223a312c2272756e6e696e67223a302c22737563636565646564223a302c226661696c6564223a302c22736b6970706564223a307d2c226174223a22323032372d30312d30385431363a30333a34362e3031353233325a222c22637265617465644174223a22323032372d30312d30385431363a30333a34362e3030353435365a227d');
INSERT INTO public.event_log VALUES (14, 458, 1799424227044185, 'admin', 'job', '', '\x7b226964223a2230316132663630612d623264322d373232352d613634662d616663663735623936623733222c226e616d65223a22666c757368222c226b6579223a2261646d696e222c226d6574686f64223a22666c757368222c227363686564756c65223a22666c757368222c227374617465223a2263616e63656c6c6564222c22726561736f6e223a22746865206a6f62207761732063616e63656c6c6564206279206b6579205c2261646d696e5c22222c227374616765223a312c22636f756e7473223a7b22746f74616c223a312c2270656e64696e67223a302c2272756e6e696e67223a302c22737563636565646564223a302c226661696c6564223a302c22736b6970706564223a317d2c226174223a22323032372d30312d30385431363a30333a34372e3034343138355a222c22637265617465644174223a22323032372d30312d30385431363a30333a34362e3030353435365a222c22656e6465644174223a22323032372d30312d30385431363a30333a34372e3034333839335a227d');


--
-- Data for Name: event_log_shares; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.event_log_shares VALUES ('app', 488, 0);
INSERT INTO public.event_log_shares VALUES ('', 277, 1);
INSERT INTO public.event_log_shares VALUES ('admin', 4860, 3);


--
-- Data for Name: event_log_state; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.event_log_state VALUES (1, 14, 0, 5625);


--
-- Data for Name: goose_db_version; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.goose_db_version VALUES (1, 0, true, '2027-01-08 16:03:43.470074');
INSERT INTO public.goose_db_version VALUES (2, 1, true, '2027-01-08 16:03:43.477728');
INSERT INTO public.goose_db_version VALUES (3, 2, true, '2027-01-08 16:03:43.490935');
INSERT INTO public.goose_db_version VALUES (4, 3, true, '2027-01-08 16:03:43.494722');
INSERT INTO public.goose_db_version VALUES (5, 4, true, '2027-01-08 16:03:43.508588');
INSERT INTO public.goose_db_version VALUES (6, 5, true, '2027-01-08 16:03:43.518734');
INSERT INTO public.goose_db_version VALUES (7, 6, true, '2027-01-08 16:03:43.520639');
INSERT INTO public.goose_db_version VALUES (8, 7, true, '2027-01-08 16:03:43.521534');
INSERT INTO public.goose_db_version VALUES (9, 8, true, '2027-01-08 16:03:43.522769');
INSERT INTO public.goose_db_version VALUES (10, 9, true, '2027-01-08 16:03:43.532795');
INSERT INTO public.goose_db_version VALUES (11, 10, true, '2027-01-08 16:03:43.545802');
INSERT INTO public.goose_db_version VALUES (12, 11, true, '2027-01-08 16:03:43.549547');
INSERT INTO public.goose_db_version VALUES (13, 12, true, '2027-01-08 16:03:43.555888');
INSERT INTO public.goose_db_version VALUES (14, 13, true, '2027-01-08 16:03:43.557478');
INSERT INTO public.goose_db_version VALUES (15, 14, true, '2027-01-08 16:03:43.563247');
INSERT INTO public.goose_db_version VALUES (16, 15, true, '2027-01-08 16:03:43.573437');
INSERT INTO public.goose_db_version VALUES (17, 16, true, '2027-01-08 16:03:43.575456');
INSERT INTO public.goose_db_version VALUES (18, 18, true, '2027-01-08 16:03:43.580653');
INSERT INTO public.goose_db_version VALUES (19, 19, true, '2027-01-08 16:03:43.586354');
INSERT INTO public.goose_db_version VALUES (20, 20, true, '2027-01-08 16:03:43.588801');
INSERT INTO public.goose_db_version VALUES (21, 22, true, '2027-01-08 16:03:43.597717');
INSERT INTO public.goose_db_version VALUES (22, 23, true, '2027-01-08 16:03:43.600119');
INSERT INTO public.goose_db_version VALUES (23, 24, true, '2027-01-08 16:03:43.607391');
INSERT INTO public.goose_db_version VALUES (24, 27, true, '2027-01-08 16:03:43.608404');


--
-- Data for Name: imported_changes; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: job_pages; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.job_pages VALUES ('01a2f60a-b1af-7891-a9dd-06ef27f2c8b0', 0, 'hall-0', 'hall-0/hall-1/hall-2');
INSERT INTO public.job_pages VALUES ('01a2f60a-b224-7a98-93f5-6070f7a614e4', 0, 'hall-0', 'hall-0/hall-2');
INSERT INTO public.job_pages VALUES ('01a2f60a-b2d2-7225-a64f-afcf75b96b73', 0, 'pump', 'pump');


--
-- Data for Name: job_params; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.job_params VALUES ('01a2f60a-b1af-7891-a9dd-06ef27f2c8b0', '\x312e3530');
INSERT INTO public.job_params VALUES ('01a2f60a-b224-7a98-93f5-6070f7a614e4', '\x312e3530');
INSERT INTO public.job_params VALUES ('01a2f60a-b2d2-7225-a64f-afcf75b96b73', '\x7b226c6974726573223a312e35307d');


--
-- Data for Name: job_results; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.job_results VALUES ('01a2f60a-b1af-7891-a9dd-06ef27f2c8b0', 'hall-0', 'succeeded', 'acknowledged', '', '', '01a2f60a-b1ea-73f0-b9d0-cffc1707446d', 1, 1799424225776071);
INSERT INTO public.job_results VALUES ('01a2f60a-b1af-7891-a9dd-06ef27f2c8b0', 'hall-1', 'failed', 'acknowledged', 'device_error', 'the device replied with an error', '01a2f60a-b203-742f-862d-7f0eef2e0869', 2, 1799424225803748);
INSERT INTO public.job_results VALUES ('01a2f60a-b224-7a98-93f5-6070f7a614e4', 'hall-0', 'succeeded', 'acknowledged', '', '', '01a2f60a-b23d-7611-ad20-e962fe082495', 1, 1799424225863854);


--
-- Data for Name: jobs; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.jobs VALUES ('01a2f60a-b224-7a98-93f5-6070f7a614e4', '', '726f6c6c6f7574', '', 100, 'paused', 0, 0, '{"job":{"id":"01a2f60a-b224-7a98-93f5-6070f7a614e4","key":"admin","spec":{"method":"set","timeout":300000000000,"deadline":3110400000000000000,"stages":[{"count":1,"manual":true}],"concurrency":256},"state":"paused","reason":"stage 1 has finished, and its pause is manual","counts":{"total":2,"pending":1,"running":0,"succeeded":1,"failed":0,"skipped":0},"tally":{"succeededByStage":[1]},"stage":1,"stageSizes":[1,1],"awaitingResume":true,"createdAt":"2027-01-08T16:03:45.834639Z","startedAt":"2027-01-08T16:03:45.834639Z","deadlineAt":"2125-08-02T16:03:45.834639Z"},"fingerprint":"f96aee84b10161fd809b6bc44d375705","weight":100,"revision":0,"fencingToken":"JDSZSEYRWBVFBZYQQ53YPUY7UC","lastStartAt":"2027-01-08T16:03:45.853394Z"}', '');
INSERT INTO public.jobs VALUES ('01a2f60a-b1af-7891-a9dd-06ef27f2c8b0', '', '', '', 100, 'failed', 1799424225806931, 1, '{"job":{"id":"01a2f60a-b1af-7891-a9dd-06ef27f2c8b0","key":"admin","spec":{"labels":{"site":"hall"},"method":"set","timeout":300000000000,"deadline":3110400000000000000,"stages":[{"count":1,"manual":true}],"maxFailures":1,"concurrency":1},"state":"failed","reason":"the job stopped when its failures reached 1 (maxFailures)","counts":{"total":3,"pending":0,"running":0,"succeeded":1,"failed":1,"skipped":1},"tally":{"succeededByStage":[1],"causes":[{"state":"failed","code":"device_error","inDoubt":false,"count":1}]},"remainder":{"code":"cancelled"},"stage":2,"stageSizes":[1,2],"createdAt":"2027-01-08T16:03:45.717813Z","startedAt":"2027-01-08T16:03:45.717813Z","deadlineAt":"2125-08-02T16:03:45.717813Z","endedAt":"2027-01-08T16:03:45.806931Z"},"fingerprint":"f695ff91b588fcb3416cf64dff93b01c","weight":100,"revision":1,"fencingToken":"LL27HSZA6RI6NWWX5NGDFVPQCQ","lastStartAt":"2027-01-08T16:03:45.795271Z"}', '');
INSERT INTO public.jobs VALUES ('01a2f60a-b2d2-7225-a64f-afcf75b96b73', '', '7363686564756c650a33666662393965352d326265642d343332302d623363642d6531346161393539303064640a323032372d30312d30385431363a30333a34365a', 'flush', 100, 'cancelled', 1799424227043893, 1, '{"job":{"id":"01a2f60a-b2d2-7225-a64f-afcf75b96b73","key":"admin","schedule":"flush","spec":{"name":"flush","method":"flush","timeout":300000000000,"deadline":86400000000000,"concurrency":256},"state":"cancelled","reason":"the job was cancelled by key \"admin\"","counts":{"total":1,"pending":0,"running":0,"succeeded":0,"failed":0,"skipped":1},"remainder":{"code":"cancelled"},"stage":1,"stageSizes":[1],"createdAt":"2027-01-08T16:03:46.005456Z","startedAt":"2027-01-08T16:03:46.005456Z","deadlineAt":"2027-01-09T16:03:46.005456Z","endedAt":"2027-01-08T16:03:47.043893Z"},"fingerprint":"4bc30198bb9e4ddbddec7a528665a907","weight":100,"revision":1,"fencingToken":"SXNW3ZZHGXOZDNM6VK5LDDZXRB"}', '');


--
-- Data for Name: leases; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: limit_overrides; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.limit_overrides VALUES ('device', '3');


--
-- Data for Name: logouts; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: pending_events; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: previous_device_tokens; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.previous_device_tokens VALUES ('7fd46c03edccbc9fb44bc4879093e279ca3ad0e988d52374a09c02fd805c95ce', 'lock');


--
-- Data for Name: queued_messages; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.queued_messages VALUES ('NXH2BUCMSLWC4TBE2KZK7MG6DZ', 1, '{"topic":"orders/1","qos":1}', '\x717565756564');


--
-- Data for Name: retained_messages; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.retained_messages VALUES ('config/mode', 1, 1799424227190955, 0, '', '', 'admin', '', '{"topic":"config/mode","qos":1}', '\x72657461696e6564');


--
-- Data for Name: retained_revision; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.retained_revision VALUES (1, 1);


--
-- Data for Name: salts; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.salts VALUES ('cluster', 'S45KAY67FAVY6LQEMD4UERCEQ7');
INSERT INTO public.salts VALUES ('session tokens', 'RZHNSYZWNLDOTMDTEHN5UUSAMI');
INSERT INTO public.salts VALUES ('login tokens', '7GWNY5O7UU6GWDVDPUO4YEQW3H');


--
-- Data for Name: schedules; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.schedules VALUES ('294ff870-657b-413f-8d7c-1fc3bb1879f5', 'rare', 'admin', '', 0, false, '', 3153600000000000, '{"nextRunAt":"2069-12-07T00:00:00Z","resumedAt":"2027-01-08T16:03:45.898548064Z"}', '{"cron":"@every 876000h","timeZone":"UTC","startingDeadline":3600000000000,"job":{"name":"rare","devices":["pump"],"method":"flush","params":"eyJsaXRyZXMiOjEuNTB9","timeout":300000000000},"createdAt":"2027-01-08T16:03:45.898548064Z"}');
INSERT INTO public.schedules VALUES ('3ffb99e5-2bed-4320-b3cd-e14aa95900dd', 'flush', 'admin', '', 4, true, '', 0, '{"resumedAt":"2027-01-08T16:03:45.915644119Z","retryAt":"2027-01-08T16:03:52.001393678Z","lastJobId":"01a2f60a-b2d2-7225-a64f-afcf75b96b73","runs":[{"scheduledAt":"2027-01-08T16:03:47Z","state":"skipped","reason":"the previous job, 01a2f60a-b2d2-7225-a64f-afcf75b96b73, had not ended"},{"scheduledAt":"2027-01-08T16:03:46Z","state":"started","jobId":"01a2f60a-b2d2-7225-a64f-afcf75b96b73"}]}', '{"cron":"@every 1s","timeZone":"UTC","startingDeadline":3600000000000,"job":{"name":"flush","devices":["pump"],"method":"flush","params":"eyJsaXRyZXMiOjEuNTB9","timeout":300000000000},"createdAt":"2027-01-08T16:03:45.915644119Z"}');


--
-- Data for Name: session_holder_leases; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: sign_outs; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.sign_outs VALUES ('user-1', 1);


--
-- Data for Name: stored_devices; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.stored_devices VALUES ('007', 'e5f4597a429215308f6acf2147fb9e1c627d643d05831e2d2b688214f323a355', 'Tür', 'native', '', '{"site":"berlin"}', 2, false, '', '01a2f60a-b00b-7cc1-8f5d-38da9dd83c1d', '', '', '007
tür', 0, 0, '', '', false);
INSERT INTO public.stored_devices VALUES ('plug', 'a42b2854cfd7141d6df06c42b55db491c29570b9e2e76a18f814d98039521243', '', 'tasmota', 'kitchen', '{}', 0, false, '', '01a2f60a-b020-727b-903c-568e1116d4de', '', '', 'plug
', 0, 0, '', '', false);
INSERT INTO public.stored_devices VALUES ('beacon', '3b1396b40191015c55602a2c16fc15a938ae57cbcefa87466b98fcca58e41f03', '', 'native', '', '{}', 0, false, '', '01a2f60a-b071-7887-ad74-33b5b7530d3d', '', '', 'beacon
', 0, 0, '', '', false);
INSERT INTO public.stored_devices VALUES ('hall-0', '0e307ccf3680db12e3828cd32032677d4ab42fb8997c64868f27080ebfc06c5d', '', 'native', '', '{"site":"hall"}', 0, false, '', '01a2f60a-b195-7b0f-93e0-8bf1117aa5bf', '', '', 'hall-0
', 0, 0, '', '', false);
INSERT INTO public.stored_devices VALUES ('hall-1', 'e02fd84e707ff79f4a72f296abea9e8655510a81fbb5c6d39cefd86152aa04d1', '', 'native', '', '{"site":"hall"}', 0, false, '', '01a2f60a-b195-7ba8-9068-a037daa79699', '', '', 'hall-1
', 0, 0, '', '', false);
INSERT INTO public.stored_devices VALUES ('hall-2', '7d64d40fb1547131f2a5f316836cb96075c38a7b22a39c7a9571f9b9ca94b255', '', 'native', '', '{"site":"hall"}', 0, false, '', '01a2f60a-b195-7bc2-8443-67493a842dad', '', '', 'hall-2
', 0, 0, '', '', false);
INSERT INTO public.stored_devices VALUES ('pump', '6860e712cf4adf3e189e9bf4acdf1410341d8949c81450e7b71c2dc1f943ecab', '', 'native', '', '{}', 0, false, '', '01a2f60a-b266-7878-b701-eb3cb5bd36dc', '', '', 'pump
', 0, 0, '', '', false);
INSERT INTO public.stored_devices VALUES ('lock', '1c37c5f45f32e01867004b45ed740d95161d8e7a3a6ba70ccdc55908aaea3ce4', '', 'native', '', '{}', 0, false, '', '01a2f60a-b6fd-7e1c-8fbe-a1ed9af69e6d', '', '', 'lock
', 0, 0, '[{"hash":"f9RsA+3MvJ+0S8SHkJPieco60OmI1SN0oJwC/YBclc4=","expiresAt":"2028-01-09T16:03:47.080415Z"}]', '', false);
INSERT INTO public.stored_devices VALUES ('retired', '73892266dcd5fc4bb3938e719f8cc6094a7e27f41f5b869629ebc6e7d5b4a34e', '', 'native', '', '{}', 0, false, '', '01a2f60a-b6fd-7ef0-a942-738d8fe13f11', '', '', 'retired
', 0, 0, '', '', true);
INSERT INTO public.stored_devices VALUES ('sensor', 'b7fd66ee97876553d75035846974fc4fdf08852aeb5c74f4c657c2251c60afc4', '', 'azure', '', '{}', 0, false, '', '01a2f60a-b72b-7a0c-b1be-f8350cbdde04', '', '', 'sensor
', 0, 0, '', '92f68bcd.cYWElQvKUcyN38ZEsrnwLZbemn5r8Rvq64polH+yVFVIS/v6hB4VKiah7X/1', false);
INSERT INTO public.stored_devices VALUES ('meter', 'af976410fc8330534a7f9be79d39ba400b0c2326b94a940cbb67a81cd770a608', '', 'raw', '', '{}', 0, false, '', '01a2f60a-b741-7247-8e28-3698be6b83d4', '', '', 'meter
', 0, 0, '', '', false);
INSERT INTO public.stored_devices VALUES ('sleeper', '6b06db27e10c8865c70250f1dc3a60ada4411e5551e4e07a2199d95ce52508d4', '', 'native', '', '{}', 0, false, '', '01a2f60a-b77a-797f-9f4d-54a2dba2c8d1', '', '', 'sleeper
', 0, 0, '', '', false);
INSERT INTO public.stored_devices VALUES ('hub', 'e30969319d4ab4b8ca0801992057e72d5cfb7825f15f314dcb64835e4dfaaac6', '', 'native', '', '{}', 0, true, '', '01a2f60a-b788-7847-b32f-6ed868e599d1', '', '', 'hub
', 0, 0, '', '', false);
INSERT INTO public.stored_devices VALUES ('probe', '4424315794d3699cfa77443b25e7a333243d906e884e79642d11805914c943b2', '', 'thingsboard', '', '{}', 0, false, 'hub', '01a2f60a-b79d-7ce3-9916-7391d3f40639', '', '', 'probe
', 0, 0, '', '', false);


--
-- Data for Name: sub_device_reservations; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.sub_device_reservations VALUES ('hub', 'probe', 1799424287216078);


--
-- Data for Name: webhook_checkpoints; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.webhook_checkpoints VALUES ('3ZDPNHPZRTBGSDC2KANU77DJBI', 'XKWC462BPTI24OT6KMA3BUDWKB', '{"position":14,"retryCount":2,"unreadCount":0,"countedThrough":14,"filterHash":"7acb5b5fcdbfd3b0","lastFailure":{"at":"2027-01-08T16:03:46.475923241Z","message":"the endpoint responded with HTTP 500"}}');


--
-- Data for Name: webhook_retries; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.webhook_retries VALUES ('3ZDPNHPZRTBGSDC2KANU77DJBI', 3, 2, 1799424225472254, 1799424228474967);
INSERT INTO public.webhook_retries VALUES ('3ZDPNHPZRTBGSDC2KANU77DJBI', 2, 2, 1799424225472302, 1799424228475923);


--
-- Data for Name: wire_ids; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.wire_ids VALUES ('probe', 256);


--
-- Name: goose_db_version_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.goose_db_version_id_seq', 24, true);


--
-- Name: pending_events_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.pending_events_id_seq', 14, true);


--
-- Name: api_keys api_keys_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.api_keys
    ADD CONSTRAINT api_keys_pkey PRIMARY KEY (name);


--
-- Name: api_keys api_keys_secret_hash_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.api_keys
    ADD CONSTRAINT api_keys_secret_hash_key UNIQUE (secret_hash);


--
-- Name: application_sessions application_sessions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.application_sessions
    ADD CONSTRAINT application_sessions_pkey PRIMARY KEY (id);


--
-- Name: calls calls_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.calls
    ADD CONSTRAINT calls_pkey PRIMARY KEY (id);


--
-- Name: changes changes_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.changes
    ADD CONSTRAINT changes_pkey PRIMARY KEY (version);


--
-- Name: connected_sub_devices connected_sub_devices_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.connected_sub_devices
    ADD CONSTRAINT connected_sub_devices_pkey PRIMARY KEY (device);


--
-- Name: deleted_devices deleted_devices_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.deleted_devices
    ADD CONSTRAINT deleted_devices_pkey PRIMARY KEY (id);


--
-- Name: deleted_id_filter deleted_id_filter_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.deleted_id_filter
    ADD CONSTRAINT deleted_id_filter_pkey PRIMARY KEY (block);


--
-- Name: device_history device_history_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.device_history
    ADD CONSTRAINT device_history_pkey PRIMARY KEY (share, entry_time, id);


--
-- Name: device_history_shares device_history_shares_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.device_history_shares
    ADD CONSTRAINT device_history_shares_pkey PRIMARY KEY (share);


--
-- Name: device_imports device_imports_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.device_imports
    ADD CONSTRAINT device_imports_pkey PRIMARY KEY (id);


--
-- Name: device_labels device_labels_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.device_labels
    ADD CONSTRAINT device_labels_pkey PRIMARY KEY (name, value, device, added_in);


--
-- Name: device_last_seen device_last_seen_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.device_last_seen
    ADD CONSTRAINT device_last_seen_pkey PRIMARY KEY (device);


--
-- Name: device_sessions device_sessions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.device_sessions
    ADD CONSTRAINT device_sessions_pkey PRIMARY KEY (device, client_id_hash);


--
-- Name: endpoints endpoints_kind_name_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.endpoints
    ADD CONSTRAINT endpoints_kind_name_key UNIQUE (kind, name);


--
-- Name: endpoints endpoints_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.endpoints
    ADD CONSTRAINT endpoints_pkey PRIMARY KEY (id);


--
-- Name: event_log event_log_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.event_log
    ADD CONSTRAINT event_log_pkey PRIMARY KEY ("position");


--
-- Name: event_log_shares event_log_shares_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.event_log_shares
    ADD CONSTRAINT event_log_shares_pkey PRIMARY KEY (key_name);


--
-- Name: event_log_state event_log_state_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.event_log_state
    ADD CONSTRAINT event_log_state_pkey PRIMARY KEY (id);


--
-- Name: goose_db_version goose_db_version_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.goose_db_version
    ADD CONSTRAINT goose_db_version_pkey PRIMARY KEY (id);


--
-- Name: imported_changes imported_changes_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.imported_changes
    ADD CONSTRAINT imported_changes_pkey PRIMARY KEY (import_id, device);


--
-- Name: job_pages job_pages_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.job_pages
    ADD CONSTRAINT job_pages_pkey PRIMARY KEY (job, page_index);


--
-- Name: job_params job_params_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.job_params
    ADD CONSTRAINT job_params_pkey PRIMARY KEY (job);


--
-- Name: job_results job_results_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.job_results
    ADD CONSTRAINT job_results_pkey PRIMARY KEY (job, device);


--
-- Name: jobs jobs_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);


--
-- Name: leases leases_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (name);


--
-- Name: limit_overrides limit_overrides_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.limit_overrides
    ADD CONSTRAINT limit_overrides_pkey PRIMARY KEY (name);


--
-- Name: logouts logouts_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.logouts
    ADD CONSTRAINT logouts_pkey PRIMARY KEY (key_name, login_id);


--
-- Name: pending_events pending_events_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.pending_events
    ADD CONSTRAINT pending_events_pkey PRIMARY KEY (id);


--
-- Name: previous_device_tokens previous_device_tokens_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.previous_device_tokens
    ADD CONSTRAINT previous_device_tokens_pkey PRIMARY KEY (previous_hash, device);


--
-- Name: queued_messages queued_messages_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.queued_messages
    ADD CONSTRAINT queued_messages_pkey PRIMARY KEY (session_id, sequence);


--
-- Name: retained_messages retained_messages_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.retained_messages
    ADD CONSTRAINT retained_messages_pkey PRIMARY KEY (topic);


--
-- Name: retained_revision retained_revision_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.retained_revision
    ADD CONSTRAINT retained_revision_pkey PRIMARY KEY (id);


--
-- Name: salts salts_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.salts
    ADD CONSTRAINT salts_pkey PRIMARY KEY (name);


--
-- Name: schedules schedules_name_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.schedules
    ADD CONSTRAINT schedules_name_key UNIQUE (name);


--
-- Name: schedules schedules_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (id);


--
-- Name: session_holder_leases session_holder_leases_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.session_holder_leases
    ADD CONSTRAINT session_holder_leases_pkey PRIMARY KEY (holder);


--
-- Name: sign_outs sign_outs_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.sign_outs
    ADD CONSTRAINT sign_outs_pkey PRIMARY KEY (subject);


--
-- Name: stored_devices stored_devices_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.stored_devices
    ADD CONSTRAINT stored_devices_pkey PRIMARY KEY (id, added_in, removed_in);


--
-- Name: sub_device_reservations sub_device_reservations_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.sub_device_reservations
    ADD CONSTRAINT sub_device_reservations_pkey PRIMARY KEY (gateway, device);


--
-- Name: webhook_checkpoints webhook_checkpoints_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.webhook_checkpoints
    ADD CONSTRAINT webhook_checkpoints_pkey PRIMARY KEY (webhook_id);


--
-- Name: webhook_retries webhook_retries_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.webhook_retries
    ADD CONSTRAINT webhook_retries_pkey PRIMARY KEY (webhook_id, "position");


--
-- Name: wire_ids wire_ids_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.wire_ids
    ADD CONSTRAINT wire_ids_pkey PRIMARY KEY (device);


--
-- Name: application_sessions_by_name; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX application_sessions_by_name ON public.application_sessions USING btree (key_name, client_id_hash);


--
-- Name: calls_by_device; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX calls_by_device ON public.calls USING btree (device, in_outbox, created_at);


--
-- Name: calls_by_due; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX calls_by_due ON public.calls USING btree (due_at);


--
-- Name: calls_by_end; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX calls_by_end ON public.calls USING btree ((("substring"(details, '"endedAt":([0-9]+)'::text))::bigint), id) WHERE (state = ANY (ARRAY['succeeded'::text, 'failed'::text, 'cancelled'::text]));


--
-- Name: calls_by_job; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX calls_by_job ON public.calls USING btree (job, in_outbox, created_at) WHERE (job <> ''::text);


--
-- Name: calls_by_key; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX calls_by_key ON public.calls USING btree ((
CASE
    WHEN (subject = ''::text) THEN key_name
    ELSE ('/'::text || subject)
END), idempotency_key) WHERE (idempotency_key <> ''::text);


--
-- Name: calls_by_key_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX calls_by_key_id ON public.calls USING btree (key_id, id) WHERE ((in_outbox = true) AND (key_id <> ''::text));


--
-- Name: calls_by_sender; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX calls_by_sender ON public.calls USING btree (sender) WHERE (sender <> ''::text);


--
-- Name: calls_by_time; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX calls_by_time ON public.calls USING btree (in_outbox, created_at);


--
-- Name: calls_by_wire_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX calls_by_wire_id ON public.calls USING btree (device, wire_id) WHERE (wire_id <> ''::text);


--
-- Name: changes_by_time; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX changes_by_time ON public.changes USING btree (made_at);


--
-- Name: connected_sub_devices_by_gateway; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX connected_sub_devices_by_gateway ON public.connected_sub_devices USING btree (gateway);


--
-- Name: deleted_devices_by_number; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX deleted_devices_by_number ON public.deleted_devices USING btree (deletion_number);


--
-- Name: device_history_by_device; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX device_history_by_device ON public.device_history USING btree (device, entry_time, id);


--
-- Name: device_history_presence; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX device_history_presence ON public.device_history USING btree (device, entry_time, id) WHERE is_presence;


--
-- Name: device_last_seen_by_time; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX device_last_seen_by_time ON public.device_last_seen USING btree (last_seen_at, device);


--
-- Name: device_sessions_by_expiry; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX device_sessions_by_expiry ON public.device_sessions USING btree (expires_at);


--
-- Name: devices_by_client_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX devices_by_client_id ON public.stored_devices USING btree (client_id) WHERE (client_id <> ''::text);


--
-- Name: devices_by_gateway; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX devices_by_gateway ON public.stored_devices USING btree (via, id) WHERE (via <> ''::text);


--
-- Name: devices_by_name; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX devices_by_name ON public.stored_devices USING btree (name, id) WHERE (name <> ''::text);


--
-- Name: devices_by_removal; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX devices_by_removal ON public.stored_devices USING btree (removed_in) WHERE (removed_in <> 0);


--
-- Name: devices_by_token; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX devices_by_token ON public.stored_devices USING btree (token_hash);


--
-- Name: devices_by_topic; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX devices_by_topic ON public.stored_devices USING btree (topic) WHERE (topic <> ''::text);


--
-- Name: devices_by_username; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX devices_by_username ON public.stored_devices USING btree (username) WHERE (username <> ''::text);


--
-- Name: devices_by_uuid; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX devices_by_uuid ON public.stored_devices USING btree (uuid);


--
-- Name: devices_with_sas_keys; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX devices_with_sas_keys ON public.stored_devices USING btree (added_in) WHERE (sas_keys <> ''::text);


--
-- Name: failures_by_device; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX failures_by_device ON public.calls USING btree (device, in_outbox, state, created_at) WHERE (state = ANY (ARRAY['failed'::text, 'cancelled'::text]));


--
-- Name: failures_by_end; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX failures_by_end ON public.calls USING btree (state, (("substring"(details, '"endedAt":([0-9]+)'::text))::bigint), id) WHERE (state = ANY (ARRAY['failed'::text, 'cancelled'::text]));


--
-- Name: failures_by_time; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX failures_by_time ON public.calls USING btree (in_outbox, state, created_at) WHERE (state = ANY (ARRAY['failed'::text, 'cancelled'::text]));


--
-- Name: jobs_by_end; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX jobs_by_end ON public.jobs USING btree (ended_at);


--
-- Name: jobs_by_key; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX jobs_by_key ON public.jobs USING btree ((
CASE
    WHEN (subject = ''::text) THEN key_id
    ELSE ('/'::text || subject)
END), idempotency_key) WHERE (idempotency_key <> ''::text);


--
-- Name: jobs_by_schedule; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX jobs_by_schedule ON public.jobs USING btree (schedule, id) WHERE (schedule <> ''::text);


--
-- Name: logouts_by_expiry; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX logouts_by_expiry ON public.logouts USING btree (expires_at);


--
-- Name: logouts_ending_earlier; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX logouts_ending_earlier ON public.logouts USING btree (key_name, login_id) WHERE ends_earlier;


--
-- Name: outbox_by_device; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outbox_by_device ON public.calls USING btree (device, (
CASE
    WHEN (not_before > created_at) THEN not_before
    ELSE created_at
END), created_at, not_before) WHERE (in_outbox = true);


--
-- Name: outbox_by_not_before; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outbox_by_not_before ON public.calls USING btree (not_before, device) WHERE (in_outbox = true);


--
-- Name: outbox_by_replace_key; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outbox_by_replace_key ON public.calls USING btree (device, key_name, replace_key, created_at) WHERE ((in_outbox = true) AND (replace_key <> ''::text));


--
-- Name: previous_device_tokens_by_device; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX previous_device_tokens_by_device ON public.previous_device_tokens USING btree (device);


--
-- Name: retained_messages_by_expiry; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX retained_messages_by_expiry ON public.retained_messages USING btree (delete_at) WHERE (delete_at > 0);


--
-- Name: retained_messages_by_owner; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX retained_messages_by_owner ON public.retained_messages USING btree (owner);


--
-- Name: retained_messages_by_revision; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX retained_messages_by_revision ON public.retained_messages USING btree (revision);


--
-- Name: schedules_by_due_at; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX schedules_by_due_at ON public.schedules USING btree (due_at);


--
-- Name: webhook_retries_by_due_at; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX webhook_retries_by_due_at ON public.webhook_retries USING btree (webhook_id, due_at);


--
-- PostgreSQL database dump complete
--


