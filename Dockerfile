FROM golang:1.27 AS build
ENV CGO_ENABLED=0 GOTOOLCHAIN=auto
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN go build -trimpath -ldflags=-s -o /gateway ./cmd/gateway && mkdir -p /writable/data /writable/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /writable/ /
COPY --from=build /gateway /gateway
USER 65532:65532
EXPOSE 8080 1883 8883
ENTRYPOINT ["/gateway"]
CMD ["serve", "--http", ":8080", "--mqtt", ":1883", "--data", "/data"]
