add_library(ramjet_node STATIC
  acquaintance.c data_dir.c format_check.c founding.c heartbeat.c joining.c node.c security.c stopping.c supervisor.c
  access/access.c access/grounds.c access/needs.c access/permissions.c
  admin/admin.c admin/catalog_reads.c admin/changes.c admin/layout_progress.c admin/layout_requests.c admin/questions.c
  admin/user_calls.c
  broker/broker.c broker/departures.c broker/errands.c broker/filters.c broker/held_pulls.c broker/implicit_topics.c
  broker/json_body.c broker/lead.c broker/lead_chores.c broker/lead_offsets.c broker/lead_replies.c broker/lookup.c
  broker/pull.c broker/relay.c broker/request.c broker/request_reply.c broker/send.c broker/send_fields.c
  broker/shard.c broker/switches.c
  broker/groups/assignment_query.c broker/groups/group_conflicts.c broker/groups/groups.c broker/groups/late_queues.c
  broker/groups/membership.c broker/groups/offsets.c broker/groups/queue_locks.c broker/groups/reset.c
  broker/reports/census.c broker/reports/inspect.c broker/reports/log_reads.c broker/reports/meters.c
  broker/reports/replica_readings.c broker/reports/tool_groups.c broker/reports/tool_offsets.c
  broker/reports/tool_status.c broker/reports/traffic.c
  broker/waiting/carry.c broker/waiting/delays.c broker/waiting/recall_handle.c broker/waiting/redrive.c
  broker/waiting/retries.c broker/waiting/transactions.c broker/waiting/waiting.c
  catalog/catalog.c catalog/commands.c catalog/consensus.c catalog/controller.c catalog/group_settings.c
  catalog/layout.c catalog/placement.c catalog/raft_guard.c catalog/raft_transport.c catalog/roster.c
  catalog/tend_layout.c catalog/tend_raft.c catalog/topics.c catalog/topology.c catalog/users.c catalog/views.c
  catalog/voters.c
  config/config.c config/config_file.c config/rocketmq_keys.c config/settings.c
  name_service/name_service.c name_service/routes.c
  network/crowd.c network/peer_port.c network/peer_records.c network/peers.c network/replies.c network/server.c
  offline/backup.c offline/dump.c offline/recover.c offline/restore.c offline/skip.c offline/stopped_replica.c
  offline/store_command.c offline/verify.c)
target_link_libraries(ramjet_node PUBLIC ramjet_replication PkgConfig::raft PkgConfig::jansson PkgConfig::inih PkgConfig::crypto)
add_subdirectory(monitor)

include(CheckSymbolExists)
set(CMAKE_REQUIRED_LIBRARIES PkgConfig::raft)
check_symbol_exists(raft_set_capacity_threshold raft.h HAVE_RAFT_CAPACITY_THRESHOLD)
if(HAVE_RAFT_CAPACITY_THRESHOLD)
  target_compile_definitions(ramjet_node PRIVATE HAVE_RAFT_CAPACITY_THRESHOLD)
endif()

add_executable(ramjetd main.c)
target_link_libraries(ramjetd ramjet_node)
