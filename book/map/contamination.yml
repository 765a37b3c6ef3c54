items:
- item: Han B.2
  what: The two-halo term
  function: halolib.lensing.two_halo.two_halo_excess_surface_density
  test: tests/lensing/test_contamination.py::test_two_halo_term_equals_the_projected_correlation_function
  status: reproduced
  section: The matter beyond the halo
- item: Han Fig. 13
  what: Group members among the sources
  function: halolib.lensing.contamination.source_excess
  test: tests/lensing/test_contamination.py::test_members_are_counted_and_a_buffer_removes_them
  status: analogue
  section: Members among the sources
- item: Han Fig. 14
  what: Mass against absolute multiplicity
  function: halolib.mocks.cone.halo_census
  status: analogue
  section: Who gets into the sample
