-- +goose Up
-- One row for each user of single sign-on who has signed out. Session tokens of a lower generation are revoked.
-- The empty subject stands for all users.
CREATE TABLE sign_outs (
    subject    TEXT PRIMARY KEY,
    generation BIGINT NOT NULL
);
