# Defines ringtrace::ringtrace, wherever the release has been unpacked.
if(NOT TARGET ringtrace::ringtrace)
  get_filename_component(_ringtrace_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(ringtrace::ringtrace SHARED IMPORTED)
  set_target_properties(ringtrace::ringtrace PROPERTIES
    IMPORTED_LOCATION "${_ringtrace_prefix}/lib/libringtrace.so"
    IMPORTED_SONAME libringtrace.so
    INTERFACE_INCLUDE_DIRECTORIES "${_ringtrace_prefix}/include")
  unset(_ringtrace_prefix)
endif()
