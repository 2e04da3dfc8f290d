version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
  except:
    # The services are called SeenFilter and Admin.
    - SERVICE_SUFFIX
