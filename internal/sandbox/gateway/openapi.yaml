openapi: 3.0.3
info:
  title: Allot sandboxes
  version: "1"
  description: Every call needs a tenant's token, and sees only that tenant's templates and sandboxes.
security: [{token: []}]
paths:
  /v1/templates:
    post:
      operationId: createTemplate
      summary: Boot a template and save it. Answers when it is ready.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/TemplateRequest"}
          multipart/form-data:
            schema:
              type: object
              description: >-
                For a template with containers that have no image. The parts must come in this order: template, root if the
                main container has none, and then root-NAME for each such helper, in the order of containers.
              required: [template]
              additionalProperties: {type: string, format: binary}
              properties:
                template: {$ref: "#/components/schemas/TemplateRequest"}
                root: {type: string, format: binary, description: An uncompressed tar of the root file system.}
      responses:
        "201": {$ref: "#/components/responses/Template"}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: listTemplates
      summary: List templates by name.
      parameters: [{$ref: "#/components/parameters/after"}, {$ref: "#/components/parameters/limit"}]
      responses:
        "200":
          description: A page of templates.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Template"}}
                  next: {type: string, description: The value of after for the next page.}
        default: {$ref: "#/components/responses/Error"}
  /v1/templates/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: getTemplate
      summary: Get a template, with its defaults filled in.
      responses:
        "200": {$ref: "#/components/responses/Template"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteTemplate
      summary: Delete a template that has no sandboxes.
      responses:
        "204": {description: Deleted.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes:
    post:
      operationId: createSandboxes
      summary: Create sandboxes, all or none. They sleep until they are first used.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Creation"}
      responses:
        "201": {$ref: "#/components/responses/Sandboxes"}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: listSandboxes
      summary: List sandboxes by name.
      parameters:
        - {$ref: "#/components/parameters/after"}
        - {$ref: "#/components/parameters/limit"}
        - {name: metadata, in: query, schema: {type: array, items: {type: string, example: user=ada}}, description: Only those that have all of these.}
      responses:
        "200": {$ref: "#/components/responses/Sandboxes"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: getSandbox
      summary: Get a sandbox, without waking it.
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteSandbox
      summary: Delete a sandbox, in any state.
      responses:
        "204": {description: Deleted.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/suspend:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: suspendSandbox
      summary: Step a sandbox down. Unless it is only paused, its state is in the snapshot store on success.
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Suspension"}
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/resume:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: resumeSandbox
      summary: Wake a sandbox ahead of its next request.
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/restart:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: restartSandbox
      summary: Boot a sandbox afresh. Its files are kept, and its processes end.
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/expiry:
    parameters: [{$ref: "#/components/parameters/name"}]
    put:
      operationId: setExpiry
      summary: Replace a sandbox's expiry, counted from now. An empty one takes it away.
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Expiry"}
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/exec:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: exec
      summary: Run a command, and read its output. It runs on if the caller leaves.
      parameters:
        - {$ref: "#/components/parameters/newID"}
        - {$ref: "#/components/parameters/container"}
        - {$ref: "#/components/parameters/reader"}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Exec"}}}
      responses:
        "200":
          description: One event on each line, as they happen. The last has the exit code.
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Event"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/processes:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: startProcess
      summary: Run a command, and do not wait for it.
      parameters:
        - {$ref: "#/components/parameters/newID"}
        - {$ref: "#/components/parameters/container"}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Exec"}}}
      responses:
        "201":
          description: The process.
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: listProcesses
      summary: List the commands that run, and the last 256 that have ended, oldest first.
      responses:
        "200":
          description: The processes.
          content: {application/json: {schema: {type: object, properties: {items: {type: array, items: {$ref: "#/components/schemas/Status"}}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/processes/{id}:
    parameters: [{$ref: "#/components/parameters/name"}, {$ref: "#/components/parameters/process"}]
    get:
      operationId: getProcess
      summary: Get a process.
      responses:
        "200":
          description: The process.
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/processes/{id}/output:
    parameters: [{$ref: "#/components/parameters/name"}, {$ref: "#/components/parameters/process"}]
    get:
      operationId: attach
      summary: Read a process's output, of which the last MiB is kept.
      parameters:
        - {name: offset, in: query, schema: {type: integer, minimum: -1, default: 0}, description: "Where to begin. -1 is whatever comes next."}
        - {$ref: "#/components/parameters/reader"}
      responses:
        "200":
          description: One event on each line, as they happen. The last has the exit code.
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Event"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/processes/{id}/receipt:
    parameters: [{$ref: "#/components/parameters/name"}, {$ref: "#/components/parameters/process"}]
    post:
      operationId: sendReceipt
      summary: Say how far a reader has read, so that the process can write more.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Receipt"}}}
      responses:
        "204": {description: Noted.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/processes/{id}/input:
    parameters: [{$ref: "#/components/parameters/name"}, {$ref: "#/components/parameters/process"}]
    post:
      operationId: sendInput
      summary: Give a process up to 1 MiB of input. Waits while it does not read.
      parameters:
        - {name: piece, in: query, schema: {type: string, maxLength: 64}, description: "A name of your choice. One of the last 64 pieces that is sent again is given only once."}
        - {name: close, in: query, schema: {type: boolean}, description: "End the input after this piece. At a terminal, type Ctrl-D."}
      requestBody:
        content: {application/octet-stream: {schema: {type: string, format: binary}}}
      responses:
        "204": {description: Given.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/processes/{id}/signal:
    parameters: [{$ref: "#/components/parameters/name"}, {$ref: "#/components/parameters/process"}]
    post:
      operationId: signalProcess
      summary: Signal a process and its group. It is a conflict if the process has ended.
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Kill"}}}
      responses:
        "204": {description: Sent.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/processes/{id}/resize:
    parameters: [{$ref: "#/components/parameters/name"}, {$ref: "#/components/parameters/process"}]
    post:
      operationId: resizeTerminal
      summary: Change the size of a process's terminal.
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Size"}}}
      responses:
        "204": {description: Changed.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/files:
    parameters:
      - {$ref: "#/components/parameters/name"}
      - {$ref: "#/components/parameters/path"}
      - {$ref: "#/components/parameters/user"}
      - {$ref: "#/components/parameters/container"}
    get:
      operationId: readFile
      summary: Read a file.
      parameters:
        - {name: Range, in: header, schema: {type: string, example: bytes=0-99}}
      responses:
        "200":
          description: Its content.
          content: {application/octet-stream: {schema: {type: string, format: binary}}}
        "206":
          description: The part that Range asks for.
          content: {application/octet-stream: {schema: {type: string, format: binary}}}
        "416": {description: The range is past its end.}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: writeFile
      summary: Create or replace a file, whole or not at all, and the folders above it. A link to a file is followed.
      parameters:
        - {name: mode, in: query, schema: {type: string, pattern: "^0?[0-7]{1,3}$"}, description: "By default a file keeps its mode, and a new one has 644."}
        - {name: executable, in: query, schema: {type: boolean}, description: "Stands for the mode 755, or else 644."}
      requestBody:
        content: {application/octet-stream: {schema: {type: string, format: binary}}}
      responses:
        "204": {description: Written.}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: removeFile
      summary: Remove a file, or a folder with all that is in it.
      responses:
        "204": {description: It no longer exists.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/files/stat:
    parameters:
      - {$ref: "#/components/parameters/name"}
      - {$ref: "#/components/parameters/path"}
      - {$ref: "#/components/parameters/user"}
      - {$ref: "#/components/parameters/container"}
    get:
      operationId: statFile
      summary: Describe a file.
      responses:
        "200":
          description: The file.
          content: {application/json: {schema: {$ref: "#/components/schemas/Entry"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/files/list:
    parameters:
      - {$ref: "#/components/parameters/name"}
      - {$ref: "#/components/parameters/path"}
      - {$ref: "#/components/parameters/user"}
      - {$ref: "#/components/parameters/container"}
    get:
      operationId: listFolder
      summary: Describe what is in a folder, up to 20,000 files. Links within it are not followed.
      parameters:
        - {name: depth, in: query, schema: {type: integer, minimum: 1, default: 1}, description: "How many levels."}
      responses:
        "200":
          description: The files by name, each folder before what is in it.
          content: {application/json: {schema: {type: object, properties: {items: {type: array, items: {$ref: "#/components/schemas/Entry"}}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/files/folder:
    parameters:
      - {$ref: "#/components/parameters/name"}
      - {$ref: "#/components/parameters/path"}
      - {$ref: "#/components/parameters/user"}
      - {$ref: "#/components/parameters/container"}
    post:
      operationId: makeFolder
      summary: Make a folder and those above it. It is a conflict if the folder exists.
      responses:
        "200":
          description: The folder.
          content: {application/json: {schema: {$ref: "#/components/schemas/Entry"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/files/move:
    parameters:
      - {$ref: "#/components/parameters/name"}
      - {$ref: "#/components/parameters/path"}
      - {$ref: "#/components/parameters/user"}
      - {$ref: "#/components/parameters/container"}
    post:
      operationId: moveFile
      summary: Rename a file or a folder, and make the folders above its new name.
      parameters:
        - {name: to, in: query, required: true, schema: {type: string}, description: "The new path."}
      responses:
        "200":
          description: The file at its new name.
          content: {application/json: {schema: {$ref: "#/components/schemas/Entry"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/files/tar:
    parameters:
      - {$ref: "#/components/parameters/name"}
      - {$ref: "#/components/parameters/path"}
      - {$ref: "#/components/parameters/user"}
      - {$ref: "#/components/parameters/container"}
    get:
      operationId: readFolder
      summary: Read the files, folders and links in a folder, with their modes and times.
      responses:
        "200":
          description: A tar whose names are relative to the folder.
          content: {application/x-tar: {schema: {type: string, format: binary}}}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: writeFolder
      summary: Unpack an uncompressed tar into a folder, which is made if need be. Each file is written whole or not at all.
      requestBody:
        content: {application/x-tar: {schema: {type: string, format: binary}}}
      responses:
        "204": {description: Written.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/watches:
    parameters:
      - {$ref: "#/components/parameters/name"}
      - {$ref: "#/components/parameters/path"}
      - {$ref: "#/components/parameters/user"}
      - {$ref: "#/components/parameters/container"}
    post:
      operationId: startWatch
      summary: Note the changes in a folder from now on.
      parameters:
        - {name: recursive, in: query, schema: {type: boolean}, description: "Also those in the folders beneath it."}
      responses:
        "201":
          description: The watch.
          content: {application/json: {schema: {$ref: "#/components/schemas/Watch"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/watches/{id}:
    parameters: [{$ref: "#/components/parameters/name"}, {$ref: "#/components/parameters/watch"}]
    get:
      operationId: followWatch
      summary: Read a watch's changes, of which the last 4096 are kept.
      parameters:
        - {name: offset, in: query, schema: {type: integer, minimum: 0, default: 0}, description: "That of the last change that has been read."}
      responses:
        "200":
          description: One change on each line, as they happen, until the watch ends.
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Change"}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: endWatch
      summary: End a watch.
      responses:
        "204": {description: Ended.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/watches/{id}/take:
    parameters: [{$ref: "#/components/parameters/name"}, {$ref: "#/components/parameters/watch"}]
    post:
      operationId: takeChanges
      summary: Get the changes that no earlier call of this has, without waiting for any.
      responses:
        "200":
          description: The changes.
          content: {application/json: {schema: {type: object, properties: {items: {type: array, items: {$ref: "#/components/schemas/Change"}}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/logs:
    parameters: [{$ref: "#/components/parameters/name"}, {$ref: "#/components/parameters/container"}]
    get:
      operationId: logs
      summary: Read the last 64 KiB that the template's command wrote.
      responses:
        "200":
          description: Its output and its errors, together.
          content: {text/plain: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/http/{path}:
    parameters:
      - {$ref: "#/components/parameters/name"}
      - {name: path, in: path, required: true, schema: {type: string}, description: May be empty or hold slashes.}
    get:
      operationId: request
      summary: Pass a request to the template's port. Every other method works too, as do streams and WebSockets.
      responses:
        default:
          description: The sandbox's own response, unless it has the header Allot-Error.
          headers:
            Allot-Error: {schema: {type: string}, description: The code of an Error.}
            Allot-Losses: {schema: {type: integer}, description: "The sandbox's losses, unless it has none."}
  /v1/quota:
    get:
      operationId: getQuota
      summary: Get the tenant's quota, and how much of it is taken.
      responses:
        "200":
          description: The quota.
          content: {application/json: {schema: {$ref: "#/components/schemas/Usage"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/openapi.yaml:
    get:
      operationId: describe
      summary: Get this document.
      responses:
        "200": {description: This document.}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    name: {name: name, in: path, required: true, schema: {$ref: "#/components/schemas/Name"}}
    after: {name: after, in: query, schema: {$ref: "#/components/schemas/Name"}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 1000}}
    process: {name: id, in: path, required: true, schema: {type: string}, description: "A process's id, or its pid."}
    container: {name: container, in: query, schema: {$ref: "#/components/schemas/Name"}, description: "A helper container, if not the main one."}
    watch: {name: id, in: path, required: true, schema: {type: string}}
    newID: {name: id, in: query, schema: {type: string, pattern: "^[a-z][-a-z0-9]{0,63}$"}, description: "An id of your choice. If it is taken, nothing is run."}
    reader:
      name: reader
      in: query
      schema: {type: string, maxLength: 64}
      description: A name of your choice. A reader that has one is first sent the process, and loses no output if it attaches again
        within 30 seconds. In return it sends a receipt after every 256 KiB, since the process waits once 1 MiB has none.
    path: {name: path, in: query, required: true, schema: {type: string}, description: "Absolute, or relative to the user's home."}
    user: {name: user, in: query, schema: {type: string}, description: "USER[:GROUP], who owns what is made. By default the template's."}
  responses:
    Template:
      description: A template.
      content: {application/json: {schema: {$ref: "#/components/schemas/Template"}}}
    Sandbox:
      description: A sandbox.
      content: {application/json: {schema: {$ref: "#/components/schemas/Sandbox"}}}
    Sandboxes:
      description: A page of sandboxes.
      content:
        application/json:
          schema:
            type: object
            required: [items]
            properties:
              items: {type: array, items: {$ref: "#/components/schemas/Sandbox"}}
              next: {type: string, description: The value of after for the next page.}
    Error:
      description: A failure. With the status 503 comes Retry-After. After a loss, the next call into the sandbox, or fork of it,
        is not carried out and gets 412 with the code lost.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  schemas:
    Name: {type: string, pattern: "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"}
    Duration: {type: string, example: 1m30s}
    Template:
      type: object
      required: [name]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        image: {type: string, description: An OCI image. It is pinned to its digest.}
        command: {type: array, items: {type: string}, description: "If absent, the image's. If empty, none."}
        env: {type: object, additionalProperties: {type: string}}
        dir: {type: string}
        user: {type: string, description: "USER[:GROUP], by name or number."}
        port: {type: integer, description: Where the command serves HTTP.}
        ready: {$ref: "#/components/schemas/Probe"}
        limits: {$ref: "#/components/schemas/Limits"}
        idle: {$ref: "#/components/schemas/Idle"}
        saveEvery: {$ref: "#/components/schemas/Duration"}
        runtime: {type: string, enum: [gvisor, microvm], default: gvisor}
        pool: {type: string, default: default}
        egress: {type: array, maxItems: 256, items: {type: string, example: "*.example.com:443"}}
        afterCopy: {type: array, items: {type: string}, description: "A command that runs whenever a sandbox starts as a copy, before its first request."}
        containers: {type: array, maxItems: 8, items: {$ref: "#/components/schemas/Container"}, description: Helpers of the main container.}
        shared: {type: string, default: /shared, description: The folder of the main container that its helpers see too.}
        lifetime: {$ref: "#/components/schemas/Duration"}
        onExpiry: {$ref: "#/components/schemas/Ending"}
        maxUnused: {$ref: "#/components/schemas/Duration"}
    TemplateRequest:
      allOf:
      - $ref: "#/components/schemas/Template"
      - type: object
        properties:
          credentials:
            type: object
            description: By registry. They serve only to pull this template's images, and are not kept.
            additionalProperties: {$ref: "#/components/schemas/Credential"}
    Credential:
      type: object
      description: A username and a password, or one of the tokens.
      properties:
        username: {type: string}
        password: {type: string, format: password}
        identityToken: {type: string, format: password, description: A refresh token for the registry's token service.}
        registryToken: {type: string, format: password, description: A bearer token for the registry itself.}
    Container:
      type: object
      description: A helper container. Its fields mean what the template's do.
      required: [name]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        image: {type: string}
        command: {type: array, items: {type: string}}
        env: {type: object, additionalProperties: {type: string}}
        dir: {type: string}
        user: {type: string}
        port: {type: integer, description: Where the command listens on 127.0.0.1.}
        ready: {$ref: "#/components/schemas/Probe"}
        afterCopy: {type: array, items: {type: string}}
        limits: {$ref: "#/components/schemas/ContainerLimits"}
    ContainerLimits:
      type: object
      properties:
        cpu: {type: string, default: "1"}
        memory: {type: string, default: 512Mi}
    Probe:
      type: object
      properties:
        path: {type: string, description: Ready when a GET of it gives a status below 400.}
        command: {type: array, items: {type: string}, description: Ready when it exits with 0.}
        timeout: {$ref: "#/components/schemas/Duration"}
    Limits:
      type: object
      properties:
        cpu: {type: string, default: "1", example: 500m}
        memory: {type: string, default: 512Mi}
        disk: {type: string, default: 4Gi}
        gpus: {type: integer, default: 0}
    Idle:
      type: object
      description: How long after its last activity a sandbox takes each step down.
      properties:
        pause: {$ref: "#/components/schemas/Duration"}
        suspend: {$ref: "#/components/schemas/Duration"}
        store: {$ref: "#/components/schemas/Duration"}
    Creation:
      type: object
      description: Give either template or from.
      required: [name]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        template: {$ref: "#/components/schemas/Name"}
        from: {type: string, description: A sandbox to fork. It is suspended first.}
        count: {type: integer, minimum: 1, maximum: 1000, description: "Makes NAME-0, NAME-1 and so on."}
        env:
          type: object
          additionalProperties: {type: string}
          description: Variables for the commands that are run in it, 32 KiB at most. They are never shown. A fork adds them to its origin's.
        metadata: {$ref: "#/components/schemas/Metadata"}
        lifetime: {$ref: "#/components/schemas/Duration"}
        onExpiry: {$ref: "#/components/schemas/Ending"}
        maxUnused: {$ref: "#/components/schemas/Duration"}
    Metadata:
      type: object
      additionalProperties: {type: string}
      maxProperties: 64
      description: At most 8 KiB, and no name has an =. A fork adds it to its origin's.
    Ending: {type: string, enum: [delete, suspend], default: delete, description: What happens when the lifetime is over.}
    Expiry:
      type: object
      description: A sandbox ends after its lifetime, and is deleted once it has not run for maxUnused. At creation, what is absent is the template's.
      properties:
        lifetime: {$ref: "#/components/schemas/Duration"}
        onExpiry: {$ref: "#/components/schemas/Ending"}
        maxUnused: {$ref: "#/components/schemas/Duration"}
    Usage:
      type: object
      required: [limits, used]
      properties:
        limits: {$ref: "#/components/schemas/Amounts"}
        used: {$ref: "#/components/schemas/Amounts"}
        maxLifetime: {$ref: "#/components/schemas/Duration"}
    Amounts:
      type: object
      description: Sizes are in bytes, and add up the sandboxes' limits. A limit of -1 is none.
      properties:
        sandboxes: {type: integer, format: int64}
        templates: {type: integer, format: int64}
        disk: {type: integer, format: int64}
        awakeMemory: {type: integer, format: int64}
        awakeGPUs: {type: integer, format: int64}
    Suspension:
      type: object
      properties:
        to: {type: string, enum: [paused, local, stored], default: local}
    Sandbox:
      type: object
      required: [name, template, state, created]
      properties:
        name: {type: string}
        template: {type: string}
        state: {type: string, enum: [running, paused, saving, local, stored]}
        worker: {type: string}
        created: {type: string, format: date-time}
        losses: {type: integer, description: How often it has lost something without being asked.}
        lastLoss: {type: string, description: Why it last did.}
        metadata: {$ref: "#/components/schemas/Metadata"}
        expires: {type: string, format: date-time, description: When its lifetime ends.}
        onExpiry: {$ref: "#/components/schemas/Ending"}
        maxUnused: {$ref: "#/components/schemas/Duration"}
        deadline: {type: string, format: date-time, description: When the operator's maximum lifetime has it deleted.}
    Exec:
      type: object
      description: At most 16 MiB. What is absent is the template's.
      required: [command]
      properties:
        command: {type: array, items: {type: string}}
        env: {type: object, additionalProperties: {type: string}}
        dir: {type: string}
        user: {type: string}
        stdin: {type: string, format: byte}
        openStdin: {type: boolean, description: Leave the input open for more. That of a terminal always is.}
        terminal: {$ref: "#/components/schemas/Size"}
        tag: {type: string, maxLength: 256, description: For the caller to know the process by.}
        timeoutMillis: {type: integer, maximum: 10000000000, description: Kill the process and its group unless it has ended by then.}
    Size:
      type: object
      description: The size of a terminal.
      properties:
        rows: {type: integer, maximum: 65535}
        columns: {type: integer, maximum: 65535}
    Status:
      type: object
      description: A process, with what its Exec gave.
      required: [id, pid, command, started, output]
      properties:
        id: {type: string}
        pid: {type: integer}
        command: {type: array, items: {type: string}}
        env: {type: object, additionalProperties: {type: string}}
        dir: {type: string}
        user: {type: string}
        terminal: {$ref: "#/components/schemas/Size"}
        tag: {type: string}
        started: {type: string, format: date-time}
        output: {type: integer, description: "How many bytes it has written, to both streams together."}
        exitCode: {type: integer, description: Once it has ended.}
        signal: {type: integer, description: "The signal that ended it, if one did."}
    Event:
      type: object
      description: Has one of process, stdout, stderr, dropped and exitCode.
      properties:
        process: {$ref: "#/components/schemas/Status"}
        stdout: {type: string, format: byte, description: All the output of a terminal comes here.}
        stderr: {type: string, format: byte}
        dropped: {type: integer, description: "How many bytes belong here, and are no longer kept."}
        offset: {type: integer, default: 0, description: Where to attach for what follows this event. The last has none.}
        exitCode: {type: integer, description: "After a signal, 128 more than its number."}
        signal: {type: integer}
    Receipt:
      type: object
      required: [reader, offset]
      properties:
        reader: {type: string}
        offset: {type: integer, description: That of the last event that has been read.}
    Kill:
      type: object
      properties:
        signal: {type: integer, minimum: 1, maximum: 64, default: 15, description: Its number on Linux.}
    Entry:
      type: object
      description: A file. For a link, the link itself.
      required: [path, type, size, mode, owner, group, modified]
      properties:
        path: {type: string, description: Absolute.}
        type: {type: string, enum: [file, folder, link, other]}
        size: {type: integer}
        mode: {type: integer, description: The twelve bits that chmod sets.}
        owner: {type: string, description: "A name, or a number where there is none."}
        group: {type: string}
        modified: {type: string, format: date-time}
        target: {type: string, description: What a link says.}
        targetType: {type: string, enum: [file, folder, other], description: "The type of what a link leads to, if that exists."}
    Watch:
      type: object
      properties:
        id: {type: string}
        path: {type: string}
    Change:
      type: object
      required: [type, offset]
      properties:
        type:
          type: string
          enum: [create, write, remove, rename, chmod, dropped]
          description: A move is rename at the old name, and create at the new. After dropped, list the folder again.
        name: {type: string, description: Relative to the watched folder.}
        entry: {$ref: "#/components/schemas/Entry"}
        offset: {type: integer}
    Error:
      type: object
      required: [code, message]
      properties:
        code: {type: string, enum: [invalid, unauthenticated, not-found, conflict, full, unavailable, unreachable, damaged, disk-full, internal, lost, over-quota, login-needed, unimplemented]}
        message: {type: string}
