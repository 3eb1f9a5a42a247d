add_library(ramjet_storage STATIC
  checkpoint.c commitlog.c consumequeue.c damage.c dispatcher.c files.c journal.c key_block.c key_index.c key_search.c
  key_set.c locks.c mapping.c pending.c reader.c reclaim.c recovery.c retention.c scan.c scrub.c segment.c
  state_file.c store.c tables.c worker.c)
target_link_libraries(ramjet_storage PUBLIC ramjet_proto)
