module grid
  real(8), allocatable :: cells(:)
contains
  subroutine refine(count)
    integer, intent(in) :: count
    allocate(cells(count)) ! refined
    cells = 1
  end subroutine
end module

program simulate
  use grid
  call refine(2000000)
  call exit(int(cells(7)) - 1)
end program
